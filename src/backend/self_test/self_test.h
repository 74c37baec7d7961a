/* self_test.h: runs each op on a GPU and on the CPU's reference kernels, and compares. */
#ifndef SNUG_BACKEND_SELF_TEST_SELF_TEST_H
#define SNUG_BACKEND_SELF_TEST_SELF_TEST_H

#include "backend/gpu/gpu.h"

typedef enum Verdict {
    VERDICT_AGREES,
    VERDICT_DIFFERS,
    VERDICT_LACKING, /* The device has no kernel for it, so no plan would put it there. */
} Verdict;

typedef struct OpResult {
    const char *name;
    Verdict verdict;
    double error; /* In the worst row: the length of the difference over that of the reference. */
    double tolerance;
    Error lack;
} OpResult;

typedef struct OpListener {
    void (*take)(void *context, const OpResult *result);
    void *context;
} OpListener;

/* On an open GPU. False only where the test itself could not run. */
bool self_test_run(Gpu *gpu, OpListener listener, Error *err);

#endif
