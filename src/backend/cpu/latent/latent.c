/* Latent attention in its absorbed form, for prefill and decode alike.
 *
 * Keys and values are never expanded. Each head's query is carried back through the expansion into
 * the space of the latents, attends to them as they are cached, and only its sum is expanded. */
#include "backend/cpu/latent/latent.h"

static float *absorbed_layout(Arena *arena, const OpBounds *bounds) {
    LatentSizes sizes = bounds->latent.attention;
    size_t count = (size_t)min_u32(bounds->rows, BAND_ROWS) * sizes.head_count;
    return arena_take(arena, count, row_stride(sizes.rank) * sizeof(float));
}

OpScratch latent_scratch(const OpBounds *bounds) {
    LatentSizes sizes = bounds->latent.attention;
    if (sizes.head_count == 0) return (OpScratch){0};

    Arena shared = {0};
    absorbed_layout(&shared, bounds);

    OpScratch softmax = softmax_scratch(sizes);
    OpScratch indexer = indexer_scratch(bounds->latent.indexer);
    arena_take(&shared, 1, softmax.shared_bytes);

    return (OpScratch){
        .shared_bytes = max_size(shared.used, indexer.shared_bytes),
        .thread_bytes = max_size(max_size(softmax.thread_bytes, indexer.thread_bytes),
                                 projection_thread_bytes(sizes)),
    };
}

static void attend(Backend *backend, Tensor out, const LatentInput *in,
                   const LatentAttention *attention, const Batch *batch) {
    const CpuBackend *cpu = cpu_of(backend);
    CHECK(memcmp(&attention->sizes, &cpu->bounds.latent.attention, sizeof(LatentSizes)) == 0);
    CHECK(batch->row_count <= cpu->bounds.rows);

    latent_append(cpu, in, attention, batch);

    Arena shared = shared_arena(cpu);
    Band band = {
        .cpu = cpu,
        .attention = attention,
        .in = in,
        .batch = batch,
        .out = out,
        .absorbed = absorbed_layout(&shared, &cpu->bounds),
    };

    for (; band.first_row < batch->row_count; band.first_row += band.row_count) {
        band.row_count = min_u32(BAND_ROWS, batch->row_count - band.first_row);
        band_absorb(&band);
        band_attend(&band, shared);
        band_expand(&band);
    }
}

const LatentOps cpu_latent_ops = {.choose = cpu_choose, .attend = attend};
