#include "backend/cpu/delta_net/strip.h"

#ifdef __x86_64__
#include "backend/cpu/vector/avx2.h"

#include "backend/cpu/delta_net/strip_vector.h"

void strip_advance_avx2(const Strip *strip) {
    advance_tokens(strip);
}
#endif
