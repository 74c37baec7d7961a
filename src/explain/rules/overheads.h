/* overheads.h: everything that differs between releases, or that is measured and not derived.
 * overheads.c holds the figures and their sources. No other file has a measured constant. */
#ifndef SNUG_EXPLAIN_RULES_OVERHEADS_H
#define SNUG_EXPLAIN_RULES_OVERHEADS_H

#include "explain/launch.h"
#include "explain/rules/range.h"

#define ERAS_MAX 8

/* Releases of one engine that share their rules. */
typedef struct Era {
    LaunchEngine engine;
    uint32_t since; /* From version_parse. */

    double fraction;     /* The default; 0 where it is worked out from the other settings. */
    Range sampler_bytes; /* For each logit of a full batch. */

    bool is_typical;         /* Gives the expected figures when the version is unknown. */
    bool checks_free;        /* Refuses to start unless its whole budget is free. */
    bool counts_others;      /* Charges other processes' memory to its own budget. */
    bool prefills_whole;     /* Does not cut prompts of up to 32K tokens into chunks. */
    bool budgets_graphs;     /* Takes CUDA graphs out of the budget, and not on top of it. */
    bool grows_pool;         /* Sizes the pool last, from what is really free. */
    bool quantizes_by_layer; /* Under --quantization, never holds the whole 16-bit model. */
} Era;

/* Experts in MXFP4 are padded to multiples of these. */
typedef struct Padding {
    uint32_t width;
    uint32_t expert_width;
} Padding;

/* What a generation of cards does with MXFP4. */
typedef struct Mxfp4Kernels {
    Padding least;
    Padding expected;
    Padding most;
    Range spike_layers; /* Held while repacking, in layers of experts. */
} Mxfp4Kernels;

typedef struct Overheads {
    /* Bytes. */
    Range context;
    Range communicator;
    Range unified_host;
    Range vision_encoder;
    Range vllm_other;
    Range vllm_other_parallel;
    Range vllm_late_workspace;
    Range vllm_dense_graph; /* For each layer in each graph. */
    Range vllm_mixture_graph;
    Range sglang_load;
    Range sglang_workspace;
    Range sglang_rank;
    Range sglang_graph; /* For each request of the largest captured batch. */

    /* Counts. */
    Range hidden_copies;
    Range stranded_logits;
    Range repack_layers;
} Overheads;

extern const Overheads overheads;

/* "0.18.1", "v0.9" or "0.4.6.post1", as a number that compares. 0 for anything else. */
uint32_t version_parse(const char *text);

/* The era of a version; or when that is 0, each one that it may be, the typical one first. */
size_t eras_find(LaunchEngine engine, uint32_t version, Era eras[ERAS_MAX]);

/* For a name of the catalogue. */
const Mxfp4Kernels *mxfp4_kernels_on(const char *card);

#endif
