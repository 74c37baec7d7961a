/* hash.h: fast hashes for tables, and the mixing step behind seeded randomness. */
#ifndef SNUG_BASE_HASH_H
#define SNUG_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* SplitMix64's step: a bijection in which every input bit moves every output bit. */
static inline uint64_t hash_mix(uint64_t value) {
    value += 0x9E3779B97F4A7C15U;
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9U;
    value = (value ^ value >> 27) * 0x94D049BB133111EBU;
    return value ^ value >> 31;
}

/* FNV-1a, mixed so that the low bits can index a table. */
static inline uint64_t hash_bytes(uint64_t seed, const void *data, size_t length) {
    const uint8_t *bytes = data;
    uint64_t hash = seed ^ 0xCBF29CE484222325U;

    for (size_t i = 0; i < length; i++) hash = (hash ^ bytes[i]) * 0x100000001B3U;
    return hash_mix(hash);
}

#endif
