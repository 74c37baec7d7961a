/* latent.h: what the files of latent attention share. */
#ifndef SNUG_BACKEND_CPU_LATENT_LATENT_H
#define SNUG_BACKEND_CPU_LATENT_LATENT_H

#include "backend/cpu/ops.h"

/* Queries are several times wider among the latents, so only this many rows are there at once. */
#define BAND_ROWS 48

/* Attention takes this many positions at a time. */
#define BLOCK_TOKENS 64

/* A token's context is cut into parts that depend only on its length. When a step has no more
 * than SPLIT_TASKS_MAX tasks, each part becomes a task, so that one token can use many threads. */
#define PARTS_MAX 8
#define PART_TOKENS_MIN 256
#define SPLIT_TASKS_MAX 8

/* Half-open. */
typedef struct Range {
    uint32_t first;
    uint32_t end;
} Range;

/* Empty after the last part. */
static inline Range context_part(uint32_t count, uint32_t part) {
    uint32_t size =
        (uint32_t)round_up(max_size(divide_up(count, PARTS_MAX), PART_TOKENS_MIN), BLOCK_TOKENS);
    return (Range){min_u32(count, part * size), min_u32(count, (part + 1) * size)};
}

static inline bool range_is_empty(Range range) {
    return range.first == range.end;
}

/* Some rows of a step, on their way through attention. */
typedef struct Band {
    const CpuBackend *cpu;
    const LatentAttention *attention;
    const LatentInput *in;
    const Batch *batch;
    Tensor out;

    uint32_t first_row;
    uint32_t row_count;

    /* For each head and row: its query among the latents, and later the latent that it summed. */
    float *absorbed;
} Band;

static inline float *band_absorbed(const Band *band, size_t head, size_t row) {
    return band->absorbed +
           (head * band->row_count + row) * row_stride(band->attention->sizes.rank);
}

static inline const float *band_query(const Band *band, size_t head, uint32_t row) {
    LatentSizes sizes = band->attention->sizes;
    return row_at(band->in->queries, band->first_row + row) +
           head * (sizes.key_dim + sizes.rope_dim);
}

/* cache.c */

/* The page that holds `position` of the sequence that `row` belongs to. */
uint8_t *latent_page(Tensor cache, const Batch *batch, uint32_t row, uint32_t position);

/* Both norm and rotate their input in place, and store each row's entry. */
void latent_append(const CpuBackend *cpu, const LatentInput *in, const LatentAttention *attention,
                   const Batch *batch);
void indexer_append(const CpuBackend *cpu, const IndexerInput *in, const Indexer *indexer,
                    const Batch *batch);

/* projection.c */
size_t projection_thread_bytes(LatentSizes sizes);
void band_absorb(const Band *band);
void band_expand(const Band *band);

/* softmax.c */

/* `shared` is what is left of the shared scratch. */
OpScratch softmax_scratch(LatentSizes sizes);
void band_attend(const Band *band, Arena shared);

/* indexer.c */
OpScratch indexer_scratch(IndexerSizes sizes);
void cpu_choose(Backend *backend, Tensor chosen, const IndexerInput *in, const Indexer *indexer,
                const Batch *batch);

#endif
