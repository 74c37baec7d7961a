/* toy_pipeline.h: runs the toy model from the pages and slots that a step names, at any moment
 * between its submission and its collection, and holds the engine to the rules of pipeline.h. */
#ifndef SNUG_TESTS_SIMULATOR_TOY_PIPELINE_H
#define SNUG_TESTS_SIMULATOR_TOY_PIPELINE_H

#include "toy_model.h"

#include "engine/engine.h"
#include "engine/pipeline.h"
#include "model/page_blocks.h"

#define DEPTH_MAX 5
#define ROWS_MAX 96
#define SEQS_MAX 12
#define SLOTS_MAX (SEQS_MAX + SEQS_MAX / 2)
#define OWN_PAGES_MAX 48
#define LANES_MAX 3
#define BLOCK_BYTES (KV_PAGE_TOKENS * sizeof(uint64_t))

typedef struct ToyStep {
    const Step *step;
    uint64_t digest;
    SampleResult results[ROWS_MAX];
    float hidden[ROWS_MAX][TOY_WIDTH];
} ToyStep;

typedef struct ToyPipeline {
    Pipeline pipeline;
    EngineSizes sizes;
    bool has_states;
    uint64_t *random;

    /* What other threads do while the engine is inside a call. */
    void (*meanwhile)(struct ToyPipeline *toy, void *context);
    void *context;

    uint32_t depth; /* That the engine was last given; 0 while it is suspended. */
    bool is_lost;
    ToyStep steps[DEPTH_MAX]; /* A ring. */
    uint64_t submitted;
    uint64_t ran;
    uint64_t collected;

    uint64_t salt; /* In all that is stored, so a new one spoils the whole cache. */
    uint64_t pages[OWN_PAGES_MAX][KV_PAGE_TOKENS];
    uint64_t states[SLOTS_MAX];
    PageBlocks blocks; /* In place of `pages`, in a shared pool. */
    Tensor lanes[LANES_MAX];
} ToyPipeline;

static inline uint64_t *toy_page(ToyPipeline *toy, uint32_t lane, uint32_t page) {
    CHECK(page < engine_kv_tokens_max(toy->sizes) / KV_PAGE_TOKENS);
    if (toy->blocks.lane_count == 0) return toy->pages[page];
    return (uint64_t *)store_row(&toy->lanes[lane % toy->blocks.lane_count], page);
}

static inline uint64_t read_context(ToyPipeline *toy, const Span *span) {
    uint64_t context = 0;

    for (uint32_t at = 0; at < span->first_position; at += KV_PAGE_TOKENS) {
        const uint64_t *cells = toy_page(toy, (uint32_t)toy->ran, span->pages[at / KV_PAGE_TOKENS]);
        uint32_t count = min_u32(KV_PAGE_TOKENS, span->first_position - at);
        for (uint32_t i = 0; i < count; i++) context += cells[i] ^ toy->salt;
    }
    return context;
}

/* A fixed state is the same sum, carried forward and never recomputed. */
static inline void run_span(ToyPipeline *toy, const Batch *batch, const Span *span,
                            uint64_t *contexts) {
    uint64_t context = read_context(toy, span);
    if (toy->has_states && span->first_position > 0)
        CHECK((toy->states[span->slot] ^ toy->salt) == context);

    for (uint32_t row = span->first_row; row < span->first_row + span->row_count; row++) {
        uint32_t position = batch_position(batch, row);
        uint32_t page = span->pages[position / KV_PAGE_TOKENS];
        uint64_t cell = toy_cell(context, batch->tokens[row]);

        for (uint32_t lane = 0; lane < max_u32(toy->blocks.lane_count, 1); lane++)
            toy_page(toy, lane, page)[position % KV_PAGE_TOKENS] = cell ^ toy->salt;
        contexts[row] = context += cell;
    }
    toy->states[span->slot] = context ^ toy->salt;
}

static inline void copy_slots(ToyPipeline *toy, const SlotCopy *copies, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        CHECK(copies[i].from < SLOTS_MAX && copies[i].to < SLOTS_MAX);
        toy->states[copies[i].to] = toy->states[copies[i].from];
    }
}

static inline void run_samples(ToyStep *kept, const uint64_t *contexts) {
    for (uint32_t i = 0; i < kept->step->sample_count; i++) {
        const Sample *sample = &kept->step->samples[i];
        SampleResult *result = &kept->results[i];
        uint64_t context = contexts[sample->row];

        /* Penalties read these. */
        CHECK(sample->tokens[sample->position - 1] == kept->step->batch.tokens[sample->row]);

        kept->hidden[i][0] = 1;
        kept->hidden[i][1] = toy_score(context);
        result->hidden = kept->hidden[i];
        result->logprob = toy_score(context);
        if (sample->sampling)
            result->token = toy_token(context, sample->sampling->seed,
                                      sample->mask ? sample->mask[0] : UINT64_MAX);
    }
}

static inline void run_next_step(ToyPipeline *toy) {
    ToyStep *kept = &toy->steps[toy->ran++ % DEPTH_MAX];
    const Step *step = kept->step;
    uint64_t contexts[ROWS_MAX] = {0};

    copy_slots(toy, step->restores, step->restore_count);

    /* No span may count on another's having run. */
    for (uint32_t i = 0, count = step->batch.span_count; i < count; i++)
        run_span(toy, &step->batch, &step->batch.spans[toy->ran % 2 ? i : count - 1 - i], contexts);

    copy_slots(toy, step->saves, step->save_count);
    run_samples(kept, contexts);
}

/* Of what a step points to and the engine might change. */
static inline uint64_t digest_of(const Step *step) {
    uint64_t digest = step->batch.row_count;

    for (uint32_t i = 0; i < step->batch.span_count; i++) {
        const Span *span = &step->batch.spans[i];
        for (uint32_t at = 0; at < span->first_position + span->row_count; at += KV_PAGE_TOKENS)
            digest = digest * 31 + span->pages[at / KV_PAGE_TOKENS];
    }

    for (uint32_t i = 0; i < step->sample_count; i++) {
        const Sample *sample = &step->samples[i];
        digest = digest * 31 + sample->tokens[sample->position - 1];
        if (sample->mask) digest = digest * 31 + sample->mask[0];
    }
    return digest;
}

static inline void check_shape(const ToyPipeline *toy, const Batch *batch) {
    CHECK(batch->row_count >= 1 && batch->row_count <= toy->sizes.max_num_batched_tokens);
    CHECK(batch->span_count >= 1 && batch->span_count <= toy->sizes.max_num_seqs);

    uint32_t slots_seen = 0;
    for (const Span *span = batch->spans; span < batch->spans + batch->span_count; span++) {
        CHECK(span->row_count > 0 && span->first_position + span->row_count <= TOY_CONTEXT);
        CHECK(span->slot < toy->sizes.max_num_seqs && !(slots_seen >> span->slot & 1));
        slots_seen |= 1U << span->slot;
    }
}

/* The masker keeps only so many. */
static inline void check_masks_last(const ToyPipeline *toy) {
    uint32_t masks = 0;

    for (uint64_t number = toy->collected; number < toy->submitted; number++) {
        const Step *step = toy->steps[number % DEPTH_MAX].step;
        for (uint32_t i = 0; i < step->sample_count; i++) masks += step->samples[i].mask != NULL;
    }
    CHECK(masks <= toy->sizes.max_num_seqs);
}

static inline void toy_submit(Pipeline *pipeline, const Step *step) {
    ToyPipeline *toy = (ToyPipeline *)pipeline;
    CHECK(toy->submitted - toy->collected < toy->depth);
    check_shape(toy, &step->batch);

    ToyStep *kept = &toy->steps[toy->submitted++ % DEPTH_MAX];
    kept->step = step;
    kept->digest = digest_of(step);
    check_masks_last(toy);

    while (!toy->is_lost && toy->ran < toy->submitted && random_below(toy->random, 3) == 0)
        run_next_step(toy);
    toy->meanwhile(toy, toy->context);
}

static inline const SampleResult *toy_collect(Pipeline *pipeline, const Step *step) {
    ToyPipeline *toy = (ToyPipeline *)pipeline;
    ToyStep *kept = &toy->steps[toy->collected % DEPTH_MAX];
    CHECK(toy->collected < toy->submitted && kept->step == step);
    toy->meanwhile(toy, toy->context);
    CHECK(kept->digest == digest_of(step));

    /* Steps that had run before a loss still come back. */
    if (toy->is_lost && toy->ran == toy->collected) {
        toy->is_lost = false;
        toy->ran = toy->collected = toy->submitted;
        return NULL;
    }

    if (toy->ran == toy->collected) run_next_step(toy);
    toy->collected++;
    return kept->results;
}

static inline void toy_lose(ToyPipeline *toy) {
    toy->is_lost = true;
    toy->salt = hash_mix(toy->salt);
}

/* Makes each page `lane_count` blocks of a pool that other models may join. */
static inline void toy_use_blocks(ToyPipeline *toy, Arena *arena, uint32_t lane_count) {
    toy->blocks = (PageBlocks){.block_bytes = BLOCK_BYTES,
                               .page_count_max = engine_kv_tokens_max(toy->sizes) / KV_PAGE_TOKENS};

    for (uint32_t lane = 0; lane < lane_count; lane++)
        toy->lanes[lane] = page_blocks_take_store(&toy->blocks, arena, BLOCK_BYTES);
    page_blocks_take_memory(&toy->blocks, arena, toy->sizes.kv_tokens / KV_PAGE_TOKENS);
}

#endif
