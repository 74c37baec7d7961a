#include "backend/cpu/delta_net/strip.h"

#ifdef __aarch64__
#include "backend/cpu/vector/neon.h"

#include "backend/cpu/delta_net/strip_vector.h"

void strip_advance_neon(const Strip *strip) {
    advance_tokens(strip);
}
#endif
