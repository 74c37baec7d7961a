/* kv_pool.h: the books on KV pages: who holds them, and which prefix each full one caches.
 * The prefix cache costs no memory of its own: it is the pages that nobody holds at the moment.
 * Engine thread only.
 *
 * Pools that are joined lend each other blocks. Each keeps the right to its own number of pages,
 * and calls back what it has lent when it needs them. */
#ifndef SNUG_ENGINE_KV_POOL_H
#define SNUG_ENGINE_KV_POOL_H

#include "model/page_blocks.h"

#define NO_PAGE UINT32_MAX

typedef struct KvPool KvPool;

/* Makes the owner of a pool that holds borrowed pages release some. */
typedef struct Recall {
    void (*release_some)(void *context);
    void *context;
} Recall;

/* `page_count_max` includes those that it may borrow. NULL while the arena is measuring. */
KvPool *kv_pool_layout(Arena *arena, uint32_t own_count, uint32_t page_count_max, Recall recall);

/* Before any page is taken: gives the pool the blocks for its own pages, if they are made of
 * blocks, and then shares them with `first` and the pools joined to it. */
void kv_pool_add_blocks(KvPool *pool, const PageBlocks *blocks);
void kv_pool_join(KvPool *pool, KvPool *first);

uint32_t kv_pool_held(const KvPool *pool);

/* Whether `count` more pages can be taken. Always, while that stays within its own. */
bool kv_pool_secure(KvPool *pool, uint32_t count);

/* One must be secured. An empty page if there is one, else the one unused for longest. */
uint32_t kv_pool_take(KvPool *pool);

/* Give back a sequence's pages last first, so that a prefix outlives what follows it. */
void kv_pool_release(KvPool *pool, uint32_t page);

/* Empties every cached page. None may be held. */
void kv_pool_forget(KvPool *pool);

/* Holds the cached page with these KV_PAGE_TOKENS tokens after `parent`, or returns NO_PAGE.
 * `parent` is a cached page that the caller holds, or NO_PAGE at the start of a sequence. */
uint32_t kv_pool_reuse(KvPool *pool, uint32_t parent, const uint32_t *tokens);

/* A number for the whole prefix that ends with a cached page: never 0, and never used again. */
uint64_t kv_pool_serial(const KvPool *pool, uint32_t page);

/* Caches a page that was just filled, and returns the page to go on with. If another sequence got
 * there first, that is its page, which holds the same bits, and `page` is released. */
uint32_t kv_pool_share(KvPool *pool, uint32_t page, uint32_t parent, const uint32_t *tokens);

#endif
