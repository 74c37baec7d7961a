#include "plan/layout.h"

/* The runtime allowance: code and libraries, the heap that libcurl leaves, the HTTP server's capped
 * connections, and the fixed threads' stacks. docs/memory.md has the measurements. */
#define RUNTIME_BASE_BYTES (40 * MIB)

/* What a compute thread touches of its stack, and the kernel's own stack for it. */
#define RUNTIME_THREAD_BYTES (64 * KIB)

/* An 8-byte entry for each 4 KiB page. Linux sets them aside under huge pages too. */
#define BYTES_PER_PAGE_TABLE_BYTE 512

/* A total in whole pages can be a cgroup's limit to the byte. */
#define PAGE_BYTES (4 * KIB)

#define ARENA_COUNT PART_RUNTIME

static const struct {
    const char *key;
    const char *label;
} part_names[PART_COUNT] = {
    [PART_WEIGHTS] = {"weights", "weights"}, [PART_KV_CACHE] = {"kv_cache", "KV cache"},
    [PART_SCRATCH] = {"scratch", "scratch"}, [PART_REQUESTS] = {"requests", "requests"},
    [PART_RUNTIME] = {"runtime", "runtime"},
};

const char *part_key(Part part) {
    return part_names[part].key;
}

const char *part_label(Part part) {
    return part_names[part].label;
}

static bool lay_out(Layout *layout, const StageSpec *spec, Arena arenas[ARENA_COUNT], Error *err) {
    Arena *scratch = &arenas[PART_SCRATCH];
    Arena *requests = &arenas[PART_REQUESTS];
    uint32_t vocab_size = spec->shape->vocab_size;

    StageMemory memory = {&arenas[PART_WEIGHTS], &arenas[PART_KV_CACHE], scratch,
                          &arenas[PART_WEIGHTS], scratch};
    if (!stage_layout(&layout->stage, spec, memory, err)) return false;
    layout->engine = engine_layout(scratch, &layout->stage, spec->sizes);

    layout->tokenizer = tokenizer_layout(requests, vocab_size);
    layout->chat_template = chat_template_layout(requests);
    layout->request_memory =
        request_memory_layout(requests, spec->sizes.max_model_len, spec->sizes.max_num_seqs);
    return true;
}

bool layout_carve(Layout *layout, const StageSpec *spec, const Demand *demand, Arena *memory,
                  Error *err) {
    Arena arenas[ARENA_COUNT];
    for (Part part = 0; part < ARENA_COUNT; part++)
        arenas[part] = arena_take_arena(memory, demand->bytes[part]);

    if (!lay_out(layout, spec, arenas, err)) return false;

    for (Part part = 0; part < ARENA_COUNT; part++)
        CHECK(round_up(arenas[part].used, PAGE_BYTES) == demand->bytes[part]);
    return true;
}

bool layout_measure(const StageSpec *spec, Demand *demand, Error *err) {
    Layout layout;
    Arena arenas[ARENA_COUNT] = {0};
    if (!lay_out(&layout, spec, arenas, err)) return false;

    size_t laid_out = 0;
    for (Part part = 0; part < ARENA_COUNT; part++) {
        demand->bytes[part] = round_up(arenas[part].used, PAGE_BYTES);
        laid_out = add_sat(laid_out, demand->bytes[part]);
    }

    size_t runtime = RUNTIME_BASE_BYTES + spec->thread_count * RUNTIME_THREAD_BYTES +
                     checkpoint_table_bytes(spec->checkpoint) +
                     laid_out / BYTES_PER_PAGE_TABLE_BYTE;
    demand->bytes[PART_RUNTIME] = round_up(runtime, PAGE_BYTES);
    demand->total = add_sat(laid_out, demand->bytes[PART_RUNTIME]);
    demand->tensor_bytes = layout.stage.weights.stored_bytes;
    return true;
}
