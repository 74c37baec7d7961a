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

    /* The ring of available pages, in the order that they will be taken. */
    uint32_t previous;
    uint32_t next;
} Page;

struct KvPool {
    Page *pages; /* One more than there are, as the ring's anchor. */
    uint32_t *buckets;
    uint32_t page_count;
    uint32_t available;
    uint64_t last_serial;
};

static Page *anchor(KvPool *pool) {
    return &pool->pages[pool->page_count];
}

static void link_after(KvPool *pool, uint32_t previous, uint32_t page) {
    uint32_t next = pool->pages[previous].next;

    pool->pages[page].previous = previous;
    pool->pages[page].next = next;
    pool->pages[previous].next = page;
    pool->pages[next].previous = page;
    pool->available++;
}

static void hold(KvPool *pool, uint32_t page) {
    Page *entry = &pool->pages[page];
    if (entry->holders++ > 0) return;

    pool->pages[entry->previous].next = entry->next;
    pool->pages[entry->next].previous = entry->previous;
    pool->available--;
}

KvPool *kv_pool_layout(Arena *arena, uint32_t page_count) {
    KvPool *pool = arena_take(arena, 1, sizeof *pool);
    Page *pages = arena_take(arena, (size_t)page_count + 1, sizeof *pages);
    uint32_t *buckets = arena_take(arena, page_count, sizeof *buckets);
    if (arena_is_measuring(arena)) return NULL;

    *pool = (KvPool){.pages = pages, .buckets = buckets, .page_count = page_count};
    *anchor(pool) = (Page){.previous = page_count, .next = page_count};

    for (uint32_t page = 0; page < page_count; page++) {
        pages[page] = (Page){0};
        buckets[page] = NO_PAGE;
        link_after(pool, anchor(pool)->previous, page);
    }
    return pool;
}

uint32_t kv_pool_available(const KvPool *pool) {
    return pool->available;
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

uint32_t kv_pool_take(KvPool *pool) {
    CHECK(pool->available > 0);
    uint32_t page = anchor(pool)->next;
    Page *entry = &pool->pages[page];

    if (entry->serial != 0) *find_link(pool, &entry->key) = entry->next_in_bucket;
    entry->serial = 0;

    hold(pool, page);
    return page;
}

void kv_pool_release(KvPool *pool, uint32_t page) {
    Page *entry = &pool->pages[page];
    CHECK(entry->holders > 0);
    if (--entry->holders > 0) return;

    link_after(pool, entry->serial != 0 ? anchor(pool)->previous : pool->page_count, page);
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
