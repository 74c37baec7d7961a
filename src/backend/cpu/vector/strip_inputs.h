/* strip_inputs.h: rounds inputs to strips, for whichever Ints was included before it. */
#ifndef SNUG_BACKEND_CPU_VECTOR_STRIP_INPUTS_H
#define SNUG_BACKEND_CPU_VECTOR_STRIP_INPUTS_H

#include <math.h>

#include "backend/cpu/blocks/panel.h"
#include "backend/cpu/vector/specialise.h"

static inline Vec vec_abs(Vec a) {
    return vec_max(a, vec_sub(vec_of(0), a));
}

static inline float up_to_power_of_two(float value) {
    const uint32_t fraction = (1U << 23) - 1;
    return isfinite(value) ? float_from_bits((float_bits(value) + fraction) & ~fraction) : value;
}

SPECIALISED void round_strip(InputStrip *out, const float *in, bool is_binary) {
    Vec first = vec_load(in);
    Vec second = vec_load(in + HALF_DEPTH);
    float largest = vec_largest(vec_max(vec_abs(first), vec_abs(second)));

    float scale = is_binary ? up_to_power_of_two(largest / 127) : largest / 127;
    float inverse = is_binary ? 1 / scale : 127 / largest;
    Vec factor = vec_of(largest > 1e-30F ? inverse : 0);

    int32_t sums[3];
    sums[0] = vec_store_bytes(out->codes, vec_mul(first, factor));
    sums[1] = vec_store_bytes(out->codes + HALF_DEPTH, vec_mul(second, factor));
    sums[BOTH_HALVES] = sums[0] + sums[1];

    out->scale = scale;
    if (is_binary) out->origin = STRIP_ORIGIN * scale;

    for (size_t i = 0; i <= BOTH_HALVES; i++) {
        out->sums[i] = (float)sums[i] * scale;

        if (is_binary)
            out->ends[i] = out->origin - INPUT_BIAS * out->sums[i];
        else
            out->biases[i] = INPUT_BIAS * sums[i];
    }
}

static void to_strips(InputStrip *out, const float *in, size_t count) {
    for (size_t i = 0; i < count / STRIP_DEPTH; i++)
        round_strip(out + i, in + i * STRIP_DEPTH, false);
}

static void to_binary_strips(InputStrip *out, const float *in, size_t count) {
    for (size_t i = 0; i < count / STRIP_DEPTH; i++)
        round_strip(out + i, in + i * STRIP_DEPTH, true);
}

#endif
