#include "backend/cpu/kernels.h"

#include <stdlib.h>

#include "backend/cpu/levels.h"
#include "base/buffer.h"
#include "base/os.h"

const Kernels *kernels_supported(size_t index) {
    const Kernels *found[4];
    size_t count = 0;

#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq")) {
        if (__builtin_cpu_supports("avx512bf16")) found[count++] = &kernels_avx512;
        found[count++] = &kernels_avx512_vnni;
    }

    /* Every CPU with these two has F16C. */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        found[count++] = &kernels_avx2;
#elif defined(__aarch64__)
    if (os_has_arm_dot_product()) found[count++] = &kernels_neon_dot;
    found[count++] = &kernels_neon;
#endif

    found[count++] = &kernels_reference;
    return index < count ? found[index] : NULL;
}

const Kernels *kernels_choose(Error *err) {
    const char *wanted = getenv(KERNELS_VARIABLE);
    if (!wanted || !*wanted) return kernels_supported(0);

    char storage[64];
    Buffer names = buffer_over(storage, sizeof storage);

    for (size_t i = 0; kernels_supported(i); i++) {
        const Kernels *kernels = kernels_supported(i);
        if (strcmp(kernels->name, wanted) == 0) return kernels;
        buffer_format(&names, "%s%s", i > 0 ? ", " : "", kernels->name);
    }

    error_set(err, ERROR_USAGE,
              "%s is '%s', which this CPU cannot run; unset it, or choose from %s",
              KERNELS_VARIABLE, wanted, names.data);
    return NULL;
}
