#include "engine/kv_pool.h"

#include "base/hash.h"

/* Compared whole, so a hash collision can never give one request another's context. */
typedef struct PageKey {
    uint64_t parent_serial;
    uint32_t tokens[KV_PAGE_TOKENS];
} PageKey;

typedef struct Page {
    PageKey key;
    uint64_t serial; /* Names the prefix that ends here, and is never reused. 0 when not cached. */
    uint32_t holders;
    uint32_t next_in_bucket;

    /* The ring of empty pages or that of cached ones, in the order that they will be taken. */
    uint32_t previous;
    uint32_t next;
} Page;

/* Written in the block itself. */
typedef struct FreeBlock {
    struct FreeBlock *next;
} FreeBlock;

/* What joined pools have in common. Pages that are held or cached have blocks; empty ones do not.
 */
typedef struct Commons {
    KvPool *first;
    FreeBlock *free;
    size_t free_count;
    size_t unheld_count; /* Free, or in cached pages. */
} Commons;

struct KvPool {
    Page *pages; /* Two more than there are, as the rings' anchors. */
    uint32_t *buckets;
    uint32_t page_count;
    uint32_t own_count;
    uint32_t held;
    uint32_t cached; /* And not held. */
    uint64_t last_serial;

    PageLane *lanes;
    uint32_t blocks_per_page; /* 0 for pages with a fixed place. */
    Recall recall;
    Commons *commons;
    KvPool *next;
};

static uint32_t empty_ring(const KvPool *pool) {
    return pool->page_count;
}

static uint32_t cached_ring(const KvPool *pool) {
    return pool->page_count + 1;
}

static void link_after(KvPool *pool, uint32_t previous, uint32_t page) {
    uint32_t next = pool->pages[previous].next;

    pool->pages[page].previous = previous;
    pool->pages[page].next = next;
    pool->pages[previous].next = page;
    pool->pages[next].previous = page;
}

static void leave_ring(KvPool *pool, const Page *entry) {
    pool->pages[entry->previous].next = entry->next;
    pool->pages[entry->next].previous = entry->previous;
    if (entry->serial != 0) pool->cached--;
}

static void hold(KvPool *pool, uint32_t page) {
    Page *entry = &pool->pages[page];
    if (entry->holders++ > 0) return;

    leave_ring(pool, entry);
    pool->held++;
    pool->commons->unheld_count -= pool->blocks_per_page;
}

KvPool *kv_pool_layout(Arena *arena, uint32_t own_count, uint32_t page_count_max, Recall recall) {
    KvPool *pool = arena_take(arena, 1, sizeof *pool);
    Commons *commons = arena_take(arena, 1, sizeof *commons);
    Page *pages = arena_take(arena, (size_t)page_count_max + 2, sizeof *pages);
    uint32_t *buckets = arena_take(arena, page_count_max, sizeof *buckets);
    if (arena_is_measuring(arena)) return NULL;

    *commons = (Commons){.first = pool};
    *pool = (KvPool){
        .pages = pages,
        .buckets = buckets,
        .page_count = page_count_max,
        .own_count = own_count,
        .recall = recall,
        .commons = commons,
    };
    for (uint32_t ring = empty_ring(pool); ring <= cached_ring(pool); ring++)
        pages[ring] = (Page){.previous = ring, .next = ring};

    for (uint32_t page = page_count_max; page-- > 0;) {
        pages[page] = (Page){0};
        buckets[page] = NO_PAGE;
        link_after(pool, empty_ring(pool), page);
    }
    return pool;
}

static void give_block(Commons *commons, void *memory) {
    FreeBlock *block = memory;
    block->next = commons->free;
    commons->free = block;
    commons->free_count++;
}

static uint8_t *take_block(Commons *commons) {
    FreeBlock *block = commons->free;
    CHECK(block);
    commons->free = block->next;
    commons->free_count--;
    return (uint8_t *)block;
}

void kv_pool_add_blocks(KvPool *pool, const PageBlocks *blocks) {
    pool->lanes = blocks->lanes;
    pool->blocks_per_page = blocks->lane_count;
    pool->commons->unheld_count += blocks->count;

    for (size_t i = 0; i < blocks->count; i++)
        give_block(pool->commons, blocks->memory + i * blocks->block_bytes);
}

void kv_pool_join(KvPool *pool, KvPool *first) {
    first->commons->unheld_count += pool->commons->unheld_count;
    while (pool->commons->free) give_block(first->commons, take_block(pool->commons));

    pool->commons = first->commons;
    pool->next = first->next;
    first->next = pool;
}

uint32_t kv_pool_held(const KvPool *pool) {
    return pool->held;
}

/* In blocks, and negative for a pool that has less than its own. */
static int64_t borrowed(const KvPool *pool, uint32_t pages) {
    return ((int64_t)pages - pool->own_count) * pool->blocks_per_page;
}

static KvPool *holding_most_borrowed(const Commons *commons) {
    KvPool *most = commons->first;

    for (KvPool *pool = most->next; pool; pool = pool->next)
        if (borrowed(pool, pool->held) > borrowed(most, most->held)) most = pool;
    return most;
}

bool kv_pool_secure(KvPool *pool, uint32_t count) {
    if (pool->held + count > pool->page_count) return false;

    while (pool->commons->unheld_count < (size_t)count * pool->blocks_per_page) {
        if (pool->held + count > pool->own_count) return false;

        KvPool *borrower = holding_most_borrowed(pool->commons);
        CHECK(borrower->held > borrower->own_count);
        borrower->recall.release_some(borrower->recall.context);
    }
    return true;
}

/* The link that leads to the page with this key, or the NO_PAGE that ends its bucket. */
static uint32_t *find_link(KvPool *pool, const PageKey *key) {
    uint32_t *link = &pool->buckets[hash_bytes(0, key, sizeof *key) % pool->page_count];

    while (*link != NO_PAGE && memcmp(&pool->pages[*link].key, key, sizeof *key) != 0)
        link = &pool->pages[*link].next_in_bucket;
    return link;
}

static PageKey key_of(const KvPool *pool, uint32_t parent, const uint32_t *tokens) {
    CHECK(parent == NO_PAGE || pool->pages[parent].serial != 0);

    PageKey key = {.parent_serial = parent == NO_PAGE ? 0 : pool->pages[parent].serial};
    memcpy(key.tokens, tokens, sizeof key.tokens);
    return key;
}

static void make_empty(KvPool *pool, uint32_t page) {
    for (PageLane *lane = pool->lanes; lane; lane = lane->next)
        give_block(pool->commons, lane->blocks[page]);
    link_after(pool, empty_ring(pool), page);
}

static void evict_oldest(KvPool *pool) {
    CHECK(pool->cached > 0);
    uint32_t page = pool->pages[cached_ring(pool)].next;
    Page *entry = &pool->pages[page];

    *find_link(pool, &entry->key) = entry->next_in_bucket;
    leave_ring(pool, entry);
    entry->serial = 0;
    make_empty(pool, page);
}

void kv_pool_forget(KvPool *pool) {
    CHECK(pool->held == 0);
    while (pool->cached > 0) evict_oldest(pool);
}

/* So a busy model wears out its own prefix cache before another's. */
static KvPool *caching_most_borrowed(const Commons *commons) {
    KvPool *most = NULL;

    for (KvPool *pool = commons->first; pool; pool = pool->next) {
        if (pool->cached == 0 || pool->blocks_per_page == 0) continue;
        if (!most ||
            borrowed(pool, pool->held + pool->cached) > borrowed(most, most->held + most->cached))
            most = pool;
    }
    CHECK(most);
    return most;
}

uint32_t kv_pool_take(KvPool *pool) {
    Commons *commons = pool->commons;
    if (pool->held + pool->cached == pool->page_count) evict_oldest(pool);
    while (commons->free_count < pool->blocks_per_page)
        evict_oldest(caching_most_borrowed(commons));

    uint32_t page = pool->pages[empty_ring(pool)].next;
    for (PageLane *lane = pool->lanes; lane; lane = lane->next)
        lane->blocks[page] = take_block(commons);

    hold(pool, page);
    return page;
}

void kv_pool_release(KvPool *pool, uint32_t page) {
    Page *entry = &pool->pages[page];
    CHECK(entry->holders > 0);
    if (--entry->holders > 0) return;

    pool->held--;
    pool->commons->unheld_count += pool->blocks_per_page;

    if (entry->serial == 0) {
        make_empty(pool, page);
    } else {
        link_after(pool, pool->pages[cached_ring(pool)].previous, page);
        pool->cached++;
    }
}

uint32_t kv_pool_reuse(KvPool *pool, uint32_t parent, const uint32_t *tokens) {
    PageKey key = key_of(pool, parent, tokens);
    uint32_t page = *find_link(pool, &key);

    if (page != NO_PAGE) hold(pool, page);
    return page;
}

uint64_t kv_pool_serial(const KvPool *pool, uint32_t page) {
    return pool->pages[page].serial;
}

uint32_t kv_pool_share(KvPool *pool, uint32_t page, uint32_t parent, const uint32_t *tokens) {
    PageKey key = key_of(pool, parent, tokens);
    uint32_t *link = find_link(pool, &key);

    if (*link != NO_PAGE) {
        hold(pool, *link);
        kv_pool_release(pool, page);
        return *link;
    }

    Page *entry = &pool->pages[page];
    entry->key = key;
    entry->serial = ++pool->last_serial;
    entry->next_in_bucket = NO_PAGE;
    *link = page;
    return page;
}
