/* A region's buffers, and where a tensor lies in them. */
#include <sys/mman.h>
#include <unistd.h>

#include "backend/ggml/device.h"

/* An address for a dry run, which has no buffers. ggml takes NULL for a tensor without a place. */
static _Alignas(GPU_ALIGN) uint8_t nowhere[GPU_ALIGN];

/* ggml's CPU device takes its buffers from the heap, in small pages. */
static void ask_for_huge_pages(uint8_t *memory, size_t bytes) {
#ifdef MADV_HUGEPAGE
    size_t skipped = -(uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);
    (void)madvise(memory + skipped, sub_sat(bytes, skipped), MADV_HUGEPAGE);
#else
    (void)memory;
    (void)bytes;
#endif
}

bool region_reserve(Gpu *gpu, GpuRegion *region, Error *err) {
    for (GpuChunk *chunk = region->chunks; chunk < region->chunks + region->chunk_count; chunk++) {
        size_t bytes = chunk->end - chunk->start;
        if (chunk->buffer) continue;

        chunk->buffer = ggml_backend_buft_alloc_buffer(((Device *)gpu)->memory, bytes);
        if (chunk->buffer && ggml_backend_buffer_is_host(chunk->buffer))
            ask_for_huge_pages(ggml_backend_buffer_get_base(chunk->buffer), bytes);
        if (!chunk->buffer)
            return fail_as(err, ERROR_DOES_NOT_FIT,
                           "%s refused %s of the planned memory, and now has %s free", gpu->name,
                           size_text(bytes).text, size_text(device_free_bytes(gpu)).text);
    }

    region_clear(region);
    return true;
}

void region_clear(GpuRegion *region) {
    for (uint32_t i = 0; i < region->chunk_count; i++)
        ggml_backend_buffer_clear(region->chunks[i].buffer, 0);
}

void region_release(GpuRegion *region) {
    for (uint32_t i = 0; i < region->chunk_count; i++) {
        ggml_backend_buffer_free(region->chunks[i].buffer);
        region->chunks[i].buffer = NULL;
    }
}

/* Not through ggml's allocator, which would clear a quantized tensor's padding at every step. */
void device_place(struct ggml_tensor *node, Tensor tensor, size_t offset) {
    const GpuRegion *region = tensor.data;
    const GpuChunk *chunk = &region->chunks[region->chunk_count - 1];
    while (chunk->start > tensor.offset) chunk--;

    offset += tensor.offset;
    CHECK(offset + ggml_nbytes(node) <= chunk->end);

    node->buffer = chunk->buffer;
    node->data = chunk->buffer ? (uint8_t *)ggml_backend_buffer_get_base(chunk->buffer) + offset -
                                     chunk->start
                               : nowhere + offset % GPU_ALIGN;
}

static struct ggml_tensor bytes_at(Tensor tensor, size_t offset, size_t size) {
    struct ggml_tensor bytes = {
        .type = GGML_TYPE_I8, .ne = {(int64_t)size, 1, 1, 1}, .nb = {1, size, size, size}};
    device_place(&bytes, tensor, offset);
    return bytes;
}

void device_write(Tensor tensor, size_t offset, const void *bytes, size_t size) {
    struct ggml_tensor target = bytes_at(tensor, offset, size);
    if (target.buffer) ggml_backend_tensor_set(&target, bytes, 0, size);
}

void device_scatter(Tensor tensor, size_t offset, const void *bytes, size_t size, size_t count,
                    size_t stride) {
    if (size == stride) {
        device_write(tensor, offset, bytes, size * count);
        return;
    }

    struct ggml_tensor target = bytes_at(tensor, offset, (count - 1) * stride + size);
    ggml_backend_tensor_set_2d(&target, bytes, 0, size, count, stride, size);
}

void device_read(Tensor tensor, size_t offset, void *bytes, size_t size) {
    struct ggml_tensor source = bytes_at(tensor, offset, size);
    ggml_backend_tensor_get(&source, bytes, 0, size);
}

enum ggml_type device_type(GpuType type) {
    static const enum ggml_type types[GPU_TYPE_COUNT] = {
        [BLOCK_Q8_0] = GGML_TYPE_Q8_0,     [BLOCK_Q4_0] = GGML_TYPE_Q4_0,
        [BLOCK_Q4_1] = GGML_TYPE_Q4_1,     [BLOCK_Q5_0] = GGML_TYPE_Q5_0,
        [BLOCK_Q5_1] = GGML_TYPE_Q5_1,     [BLOCK_Q2_K] = GGML_TYPE_Q2_K,
        [BLOCK_Q3_K] = GGML_TYPE_Q3_K,     [BLOCK_Q4_K] = GGML_TYPE_Q4_K,
        [BLOCK_Q5_K] = GGML_TYPE_Q5_K,     [BLOCK_Q6_K] = GGML_TYPE_Q6_K,
        [BLOCK_IQ4_NL] = GGML_TYPE_IQ4_NL, [BLOCK_IQ4_XS] = GGML_TYPE_IQ4_XS,
        [BLOCK_MXFP4] = GGML_TYPE_MXFP4,   [GPU_BF16] = GGML_TYPE_BF16,
        [GPU_F16] = GGML_TYPE_F16,         [GPU_F32] = GGML_TYPE_F32,
        [GPU_NVFP4] = GGML_TYPE_NVFP4,
    };

    /* F32 is ggml's 0, so this catches a block format that the table lacks. */
    CHECK(types[type] != GGML_TYPE_F32 || type == GPU_F32);
    return types[type];
}
