#include "engine/rehearsal.h"

#include <stdlib.h>

typedef struct Rehearsal {
    Model model; /* The stage's, apart from its peers. */
    float *outputs;
    EngineSizes sizes;
    uint32_t *zeros; /* Tokens, and the rows that want logits. */
    uint32_t *row_spans;
    Span *spans;
    uint32_t *pages; /* Every span's table. */
} Rehearsal;

static void *take_zeroed(size_t count, size_t item_bytes) {
    void *items = calloc(count, item_bytes);
    CHECK(items);
    return items;
}

/* As far apart as the pool allows, the pages are copied or seen under the widest mask. */
static void lay_pages(const Rehearsal *rehearsal, bool are_apart) {
    size_t count = divide_up(rehearsal->sizes.max_model_len, KV_PAGE_TOKENS);
    size_t pool = rehearsal->sizes.kv_tokens / KV_PAGE_TOKENS;

    for (size_t i = 0; i < count; i++)
        rehearsal->pages[i] = (uint32_t)(are_apart && i % 2 ? pool - 1 - i / 2 : i);
}

/* Each span ends at position `end`. */
static void run_step(const Rehearsal *rehearsal, uint32_t span_count, uint32_t span_rows,
                     uint32_t end) {
    const Model *model = &rehearsal->model;
    Batch batch = {rehearsal->zeros, rehearsal->row_spans, 0, rehearsal->spans, span_count};

    for (uint32_t i = 0; i < span_count; i++) {
        rehearsal->spans[i] = (Span){batch.row_count, 0, end - span_rows, rehearsal->pages, i};

        while (rehearsal->spans[i].row_count < span_rows &&
               batch.row_count + (span_count - i) <= rehearsal->sizes.max_num_batched_tokens) {
            rehearsal->row_spans[batch.row_count++] = i;
            rehearsal->spans[i].row_count++;
        }
    }

    model_forward(model, &batch);
    if (rehearsal->sizes.max_num_seqs + engine_snapshot_count(rehearsal->sizes) > 1)
        model_copy_slot(model, 0, 1);

    if (model_has_head(model)) {
        uint32_t count = min_u32(batch.row_count, model->logits.rows);
        model_read_outputs(model, model_outputs(model, rehearsal->zeros, count),
                           rehearsal->outputs);
    }
    model->backend->ops->finish(model->backend);
}

static void run_steps(const Rehearsal *rehearsal) {
    uint32_t context = rehearsal->sizes.max_model_len;
    uint32_t rows = rehearsal->sizes.max_num_batched_tokens;
    uint32_t streams = min_u32(rehearsal->sizes.max_num_seqs, rows);
    uint32_t chunk = min_u32(rows, context);
    uint32_t prompts = min_u32((uint32_t)divide_up(rows, chunk), streams);

    for (int are_apart = 0; are_apart < 2; are_apart++) {
        lay_pages(rehearsal, are_apart);
        run_step(rehearsal, prompts, chunk, context);
        run_step(rehearsal, streams, 1, context);
        run_step(rehearsal, 1, 1, context);
    }

    /* Sparse attention is dense at first, and short contexts share the largest copies. */
    run_step(rehearsal, prompts, chunk, chunk);
    run_step(rehearsal, streams, 1, 1);
}

bool rehearsal_run(const Stage *stage, EngineSizes sizes, GpuMode mode, Error *err) {
    Rehearsal rehearsal = {
        .model = stage->model,
        .outputs = stage->outputs,
        .sizes = sizes,
        .zeros = take_zeroed(sizes.max_num_batched_tokens, sizeof(uint32_t)),
        .row_spans = take_zeroed(sizes.max_num_batched_tokens, sizeof(uint32_t)),
        .spans = take_zeroed(sizes.max_num_seqs, sizeof(Span)),
        .pages = take_zeroed(divide_up(sizes.max_model_len, KV_PAGE_TOKENS), sizeof(uint32_t)),
    };

    rehearsal.model.collective = NULL;

    Gpu *gpu = stage->gpu.gpu;
    gpu->ops->begin(gpu, mode);
    run_steps(&rehearsal);

    free(rehearsal.zeros);
    free(rehearsal.row_spans);
    free(rehearsal.spans);
    free(rehearsal.pages);
    return gpu->ops->end(gpu, err);
}
