#include "backend/ggml/pages.h"

/* Short spans share a kernel, up to the rows that one pass over the keys serves on a GPU. */
#define GROUP_ROWS 16

/* A copy is read, written and read again, so a view is better up to this many times its size. */
#define VIEW_SPREAD_MAX 2

#define F16_MINUS_INFINITY 0xFC00

/* The run of keys that a tile attends over. */
typedef struct Sight {
    uint32_t first_page; /* Of a view. */
    uint32_t page_count;
    uint32_t is_copy;
} Sight;

/* A span's rows in a tile, and the indices in its page table that they see. */
typedef struct Share {
    const Span *span;
    Rows rows;
    uint32_t first_index;
    uint32_t end_index;
} Share;

static enum ggml_type type_of(const Pages *pages) {
    return pages->is_fp8 ? GGML_TYPE_Q8_0 : GGML_TYPE_F16;
}

static size_t token_bytes(const Pages *pages) {
    return gpu_cached_bytes(pages->columns, pages->is_fp8);
}

/* From a page of keys to its values. */
static uint32_t value_shift(const Pages *pages) {
    return pages->ring_pages ? pages->ring_pages : pages->store.rows;
}

/* From the first page of keys to the last. */
static uint32_t key_page_count(const Pages *pages) {
    return pages->ring_pages ? (2 * pages->store.rows - 1) * pages->ring_pages : pages->store.rows;
}

static uint32_t page_at(const Pages *pages, const Span *span, uint32_t index) {
    uint32_t ring = pages->ring_pages;
    uint32_t page = ring ? 2 * ring * span->slot + index % ring : span->pages[index];

    CHECK(page < key_page_count(pages));
    return page;
}

uint32_t pages_token(const Pages *pages, const Span *span, uint32_t position) {
    return page_at(pages, span, position / KV_PAGE_TOKENS) * KV_PAGE_TOKENS +
           position % KV_PAGE_TOKENS;
}

static uint32_t first_seen(const Pages *pages, uint32_t position) {
    return pages->window ? (uint32_t)sub_sat(position + 1, pages->window) : 0;
}

/* The share that begins at the first of `rows`. */
static Share share_at(const Pages *pages, Rows rows) {
    const Batch *batch = pages->batch;
    const Span *span = &batch->spans[batch->row_spans[rows.first]];
    rows.end = min_u32(rows.end, span->first_row + span->row_count);

    return (Share){span, rows,
                   first_seen(pages, batch_position(batch, rows.first)) / KV_PAGE_TOKENS,
                   batch_position(batch, rows.end - 1) / KV_PAGE_TOKENS + 1};
}

/* Half of the workspace is left for queries and results. */
static size_t copy_pages_max(Backend *backend, const Pages *pages) {
    size_t page_bytes = (pages->has_values ? 2 : 1) * token_bytes(pages) * KV_PAGE_TOKENS;
    return graph_room(backend) / 2 / page_bytes / GPU_PAGE_RUN * GPU_PAGE_RUN;
}

Rows pages_next_group(Backend *backend, const Pages *pages, uint32_t first, uint32_t end) {
    Rows group = {first, first};
    size_t page_count = 0;

    while (group.end < end) {
        Share share = share_at(pages, (Rows){group.end, end});
        page_count += share.end_index - share.first_index;

        bool is_full =
            share.rows.end - first > GROUP_ROWS || page_count > copy_pages_max(backend, pages);
        if (is_full && group.end > first) break;
        group.end = share.rows.end;

        /* A ring has room for the windows of one page's tokens, and no more. */
        uint32_t to_page_end =
            KV_PAGE_TOKENS - batch_position(pages->batch, share.rows.first) % KV_PAGE_TOKENS;
        if (pages->ring_pages && rows_count(share.rows) > to_page_end)
            return (Rows){first, share.rows.first + to_page_end};
    }
    return group;
}

static Node tokens_at(Tile *tile, const Pages *pages, uint32_t first_page, uint32_t page_count) {
    size_t offset = (size_t)first_page * KV_PAGE_TOKENS * token_bytes(pages);
    Window window = {type_of(pages), offset, pages->columns,
                     .rows = (size_t)page_count * KV_PAGE_TOKENS};
    return node_at(tile, pages->store, window);
}

Node pages_keys(Tile *tile, const Pages *pages) {
    return tokens_at(tile, pages, 0, key_page_count(pages));
}

static InputKey key_of(const Pages *pages, InputKind kind) {
    return (InputKey){kind, pages->window, pages->ring_pages};
}

void pages_append(Tile *tile, const Pages *pages, Node keys, Node values) {
    const Batch *batch = pages->batch;
    uint32_t count = rows_count(tile->rows);
    Input places = graph_input(tile, key_of(pages, INPUT_CACHE_ROWS), GGML_TYPE_I64, count, 1);

    for (uint32_t i = 0, row = tile->rows.first; places.is_new && i < count; i++, row++)
        ((int64_t *)places.values)[i] =
            pages_token(pages, &batch->spans[batch->row_spans[row]], batch_position(batch, row));

    ggml_set_rows(tile->nodes, pages_keys(tile, pages), keys, places.node);
    if (!values) return;

    Node all_values = tokens_at(tile, pages, value_shift(pages), key_page_count(pages));
    ggml_set_rows(tile->nodes, all_values, values, places.node);
}

static Sight choose_sight(Tile *tile, const Pages *pages) {
    uint32_t lowest = UINT32_MAX;
    uint32_t highest = 0;
    size_t seen = 0;

    for (Rows left = tile->rows; left.first < left.end;) {
        Share share = share_at(pages, left);
        for (uint32_t index = share.first_index; index < share.end_index; index++, seen++) {
            lowest = min_u32(lowest, page_at(pages, share.span, index));
            highest = max_u32(highest, page_at(pages, share.span, index));
        }
        left.first = share.rows.end;
    }

    uint32_t copied = (uint32_t)round_up(seen, GPU_PAGE_RUN);
    uint32_t viewed = (uint32_t)round_up(highest + 1 - lowest, GPU_PAGE_RUN);
    uint32_t all = key_page_count(pages);

    bool is_poor_view = viewed > VIEW_SPREAD_MAX * copied || viewed > all;
    if (is_poor_view && copied <= copy_pages_max((Backend *)tile->stage, pages))
        return (Sight){0, copied, true};

    viewed = min_u32(viewed, all);
    return (Sight){min_u32(lowest, all - viewed), viewed, false};
}

/* It is kept as an input only so that the layers need not each walk the page tables. */
static Sight sight_of(Tile *tile, const Pages *pages) {
    Input kept = graph_input(tile, key_of(pages, INPUT_SIGHT), GGML_TYPE_I8, sizeof(Sight), 1);
    if (!kept.values) return choose_sight(tile, pages);

    if (kept.is_new) *(Sight *)kept.values = choose_sight(tile, pages);
    return *(const Sight *)kept.values;
}

/* `first_copy` is where the share's pages begin in a copy. */
static void unmask_row(uint16_t *mask, const Pages *pages, Sight sight, Share share,
                       uint32_t first_copy, uint32_t row) {
    uint32_t end = batch_position(pages->batch, row) + 1;

    for (uint32_t position = first_seen(pages, end - 1); position < end;) {
        uint32_t index = position / KV_PAGE_TOKENS;
        uint32_t count = min_u32(end, (index + 1) * KV_PAGE_TOKENS) - position;
        size_t page = sight.is_copy ? first_copy + index - share.first_index
                                    : page_at(pages, share.span, index) - sight.first_page;

        memset(mask + page * KV_PAGE_TOKENS + position % KV_PAGE_TOKENS, 0, count * sizeof *mask);
        position += count;
    }
}

static Node mask_of(Tile *tile, const Pages *pages, Sight sight) {
    size_t columns = (size_t)sight.page_count * KV_PAGE_TOKENS;
    size_t rows = rows_count(tile->rows);
    Input mask = graph_input(tile, key_of(pages, INPUT_MASK), GGML_TYPE_F16, columns, rows);
    if (!mask.is_new) return mask.node;

    uint16_t *values = mask.values;
    for (size_t i = 0; i < columns * rows; i++) values[i] = F16_MINUS_INFINITY;

    uint32_t first_copy = 0;
    for (Rows left = tile->rows; left.first < left.end;) {
        Share share = share_at(pages, left);
        for (; left.first < share.rows.end; left.first++, values += columns)
            unmask_row(values, pages, sight, share, first_copy, left.first);
        first_copy += share.end_index - share.first_index;
    }
    return mask.node;
}

/* A copy is padded with page 0, which the mask hides. */
static Node copied_pages(Tile *tile, const Pages *pages, Sight sight) {
    Input list = graph_input(tile, key_of(pages, INPUT_PAGES), GGML_TYPE_I32, sight.page_count, 1);
    if (!list.is_new) return list.node;

    uint32_t *page = memset(list.values, 0, sight.page_count * sizeof *page);
    for (Rows left = tile->rows; left.first < left.end;) {
        Share share = share_at(pages, left);
        for (uint32_t index = share.first_index; index < share.end_index; index++)
            *page++ = page_at(pages, share.span, index);
        left.first = share.rows.end;
    }
    return list.node;
}

/* Rows come out as F32, so the runs are copied as if they were that, and then retyped. Copied as
 * integers, they come out changed from ggml 0.12's Vulkan. */
Node pages_gather(Tile *tile, const Pages *pages, size_t first_token, uint32_t run, Node indices) {
    size_t bytes = token_bytes(pages);
    size_t run_count = (size_t)key_page_count(pages) * KV_PAGE_TOKENS / run;
    Window runs = {GGML_TYPE_F32, first_token * bytes, run * bytes / sizeof(float),
                   .rows = run_count};

    Node copy = ggml_get_rows(tile->nodes, node_at(tile, pages->store, runs), indices);
    Node tokens = ggml_view_tensor(tile->nodes, copy);

    tokens->type = type_of(pages);
    tokens->ne[0] = pages->columns;
    tokens->ne[1] = indices->ne[0] * run;
    tokens->nb[0] = ggml_type_size(tokens->type);
    tokens->nb[1] = bytes;
    return tokens;
}

Context pages_context(Tile *tile, const Pages *pages) {
    Sight sight = sight_of(tile, pages);
    Context context = {.mask = mask_of(tile, pages, sight)};
    uint32_t shift = value_shift(pages);

    if (!sight.is_copy) {
        context.keys = tokens_at(tile, pages, sight.first_page, sight.page_count);
        if (pages->has_values)
            context.values = tokens_at(tile, pages, sight.first_page + shift, sight.page_count);
        return context;
    }

    Node list = copied_pages(tile, pages, sight);
    context.keys = pages_gather(tile, pages, 0, KV_PAGE_TOKENS, list);
    if (pages->has_values)
        context.values =
            pages_gather(tile, pages, (size_t)shift * KV_PAGE_TOKENS, KV_PAGE_TOKENS, list);
    return context;
}
