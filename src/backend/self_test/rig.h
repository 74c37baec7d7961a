/* rig.h: one run of a case on one back end. Every run draws the same random numbers. */
#ifndef SNUG_BACKEND_SELF_TEST_RIG_H
#define SNUG_BACKEND_SELF_TEST_RIG_H

#include "backend/backend.h"

#define RIG_ROWS_MAX 384
#define RIG_SPANS_MAX 3

typedef struct Rig {
    Backend *backend;
    const BackendOps *ops;
    bool is_reference;
    bool wants_small_heads;
    Arena memory;
    Arena staging;
    uint64_t draws;

    /* Rows of `result_columns`. */
    Arena results;
    uint32_t result_columns;
} Rig;

typedef struct Case Case;
struct Case {
    const char *name;
    void (*run)(Rig *rig, const Case *own);
    unsigned variant;    /* The function's own. */
    double tolerance;    /* 0 for the usual. */
    size_t budget_bytes; /* A workspace so small that the op is split; 0 for a roomy one. */
};

/* Each ends with a case that has no name. */
extern const Case product_cases[];
extern const Case mixer_cases[];

/* From -1 to 1. */
float rig_draw(Rig *rig);

void rig_start(Rig *rig, OpBounds bounds);
void rig_fill(Rig *rig, Tensor rows, float scale);
Tensor rig_rows(Rig *rig, uint32_t rows, uint32_t columns);
Tensor rig_vector(Rig *rig, uint32_t columns, float middle, float spread);
Norm rig_norm(Rig *rig, uint32_t columns);

/* Fills a linear that was laid out as `spec`, in pieces as the loader does. */
void rig_load(Rig *rig, Linear linear, MatrixSpec spec);
Linear rig_linear(Rig *rig, MatrixSpec spec, bool has_bias);

/* Adds rows to what is compared. The first gives them to the caller to fill. */
float *rig_take_results(Rig *rig, uint32_t rows, uint32_t columns);
void rig_keep(Rig *rig, Tensor rows);

#endif
