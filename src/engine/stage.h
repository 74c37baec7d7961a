/* stage.h: a range of layers on a device, which runs steps.
 * The stage that ends the model also samples, so logits never leave it.
 *
 * Tensor-parallel ranks each have a stage of the same layers and sizes. Every one of them is given
 * each step and the rows from the stage before, and is collected from. All pass on the same rows.
 * Only the first gives results: the others read no more of a step's samples than their rows. */
#ifndef SNUG_ENGINE_STAGE_H
#define SNUG_ENGINE_STAGE_H

#include "backend/cpu/cpu.h"
#include "backend/gpu/gpu.h"
#include "engine/engine.h"
#include "engine/pipeline.h"
#include "engine/sampler.h"
#include "model/model.h"

typedef struct StageSpec StageSpec;

/* Lays out what joins a stage to those of other processes, such as buffers for messages. */
typedef void *LinkLayout(Arena *host, const StageSpec *spec);

struct StageSpec {
    Checkpoint *checkpoint;
    const Shape *shape;
    LayerRange layers;
    bool omits_front; /* The model's engine and tokenizer are in another process. */
    EngineSizes sizes;
    uint32_t thread_count;
    const Kernels *kernels;
    bool cache_is_fp8;
    size_t kv_block_bytes; /* Of a pool shared with other models, on the CPU; else 0. */
    Gpu *device;           /* NULL for the CPU. */

    BlockType requantized;

    uint32_t share_count; /* Tensor-parallel ranks; 0 or 1 for none. */
    uint32_t share_index; /* Each has a layout of its own, and the first has the largest shares. */
    Collective *collective; /* To run one of several. It must outlast the stage. */

    LinkLayout *link_layout; /* Or NULL. */
};

typedef struct StageMemory {
    Arena *weights; /* NULL leaves the weights and their table out of a measurement. */
    Arena *kv_cache;
    Arena *scratch;

    Arena *table; /* On the host: the records of the weights. */
    Arena *host;  /* On the host: threads, samplers and the other records. */
} StageMemory;

/* Its parts point to each other, so it stays where it was laid out. */
typedef struct Stage {
    PipelineStage link;
    CpuBackend cpu;
    GpuBackend gpu; /* For a stage on one. */
    Weights weights;
    Model model;

    bool model_has_states; /* In any of its stages. */

    /* On the host: what the next stage takes, or logits from a GPU or from several ranks. */
    float *passed[PASSED_COUNT];
    float *outputs;

    Sampler *samplers;
    uint32_t sampler_count;
    SampleResult *results;
    float *hidden_rows; /* For a model that embeds: a row for each sequence. */
    bool borrows_threads;
    bool has_warned_of_nan;
} Stage;

/* False when the checkpoint's tensors are not those that its config describes. */
bool stage_layout(Stage *stage, const StageSpec *spec, StageMemory memory, Error *err);

/* Before loading: computes on the threads of a stage that is loaded first and closed last. */
void stage_borrow_threads(Stage *stage, const Stage *owner);

/* Starts the threads, and reads the stage's own tensors through `staging`. */
bool stage_load(Stage *stage, Arena staging, Progress progress, Error *err);

/* Safe on a stage that was laid out in real memory and never loaded. */
void stage_close(Stage *stage);

#endif
