/* strip_inputs.h: rounds inputs to strips, for whichever Ints was included before it. */
#ifndef SNUG_BACKEND_CPU_VECTOR_STRIP_INPUTS_H
#define SNUG_BACKEND_CPU_VECTOR_STRIP_INPUTS_H

#include "backend/cpu/blocks/panel.h"

static inline Vec vec_abs(Vec a) {
    return vec_max(a, vec_sub(vec_of(0), a));
}

static void to_strips(InputStrip *out, const float *in, size_t count) {
    for (const float *end = in + count; in < end; in += STRIP_DEPTH, out++) {
        Vec first = vec_load(in);
        Vec second = vec_load(in + HALF_DEPTH);
        float largest = vec_largest(vec_max(vec_abs(first), vec_abs(second)));
        Vec inverse = vec_of(largest > 1e-30F ? 127 / largest : 0);

        int32_t sums[3];
        sums[0] = vec_store_bytes(out->codes, vec_mul(first, inverse));
        sums[1] = vec_store_bytes(out->codes + HALF_DEPTH, vec_mul(second, inverse));
        sums[BOTH_HALVES] = sums[0] + sums[1];

        out->scale = largest / 127;
        for (size_t i = 0; i <= BOTH_HALVES; i++) {
            out->sums[i] = (float)sums[i] * out->scale;
            out->biases[i] = INPUT_BIAS * sums[i];
        }
    }
}

#endif
