#include "plan/hardware/catalogue.h"

#include <ctype.h>

#include "base/buffer.h"

#define SUGGESTIONS_MAX 3

/* A card's size is the least that CUDA is known to report for it, before its context is made.
 * A Mac's is Metal's default working set: the least reported at 16, 24, 64 and 128 GB, and
 * otherwise two thirds of up to 32 GB, or three quarters of more. Bandwidths are the makers' peaks.
 * A Mac's depends on its chip, which its size does not tell. */
// clang-format off
static const Product catalogue[] = {
    {"cpu",       DEVICE_CPU,          0,    0},
    {"gpu",       DEVICE_GPU,          0,    0},
    {"RTX3090",   DEVICE_GPU,      24123,  936},
    {"RTX4090",   DEVICE_GPU,      24080, 1008},
    {"RTX5090",   DEVICE_GPU,      32105, 1792},
    {"RTX-A5000", DEVICE_GPU,      24100,  768},
    {"RTX-A6000", DEVICE_GPU,      48500,  768},
    {"L4",        DEVICE_GPU,      22565,  300},
    {"A10",       DEVICE_GPU,      22731,  600},
    {"A40",       DEVICE_GPU,      45416,  696},
    {"L40",       DEVICE_GPU,      45380,  864},
    {"L40S",      DEVICE_GPU,      45589,  864},
    {"A100-40GB", DEVICE_GPU,      40326, 1555},
    {"A100-80GB", DEVICE_GPU,      81050, 2039},
    {"H100",      DEVICE_GPU,      81079, 3350},
    {"H200",      DEVICE_GPU,     143156, 4800},
    {"B200",      DEVICE_GPU,     182631, 8000},
    {"GB10",      DEVICE_UNIFIED, 114688,  273},
    {"mac-8GB",   DEVICE_UNIFIED,   5461,    0},
    {"mac-16GB",  DEVICE_UNIFIED,  10922,    0},
    {"mac-18GB",  DEVICE_UNIFIED,  12288,    0},
    {"mac-24GB",  DEVICE_UNIFIED,  18186,    0},
    {"mac-32GB",  DEVICE_UNIFIED,  21845,    0},
    {"mac-36GB",  DEVICE_UNIFIED,  27648,    0},
    {"mac-48GB",  DEVICE_UNIFIED,  36864,    0},
    {"mac-64GB",  DEVICE_UNIFIED,  49152,    0},
    {"mac-96GB",  DEVICE_UNIFIED,  73728,    0},
    {"mac-128GB", DEVICE_UNIFIED, 110100,    0},
    {"mac-192GB", DEVICE_UNIFIED, 147456,    0},
    {"mac-256GB", DEVICE_UNIFIED, 196608,    0},
    {"mac-512GB", DEVICE_UNIFIED, 393216,    0},
};
// clang-format on

const Product *const cpu_product = &catalogue[0];

/* Takes the next character that counts from `name`; 0 at its end. */
static int next_letter(Text *name) {
    while (name->length > 0) {
        unsigned char letter = (unsigned char)name->data[0];
        *name = text_after(*name, 1);
        if (letter != ' ' && letter != '-') return tolower(letter);
    }
    return 0;
}

static bool names_match(Text a, Text b) {
    for (;;) {
        int letter = next_letter(&a);
        if (letter != next_letter(&b)) return false;
        if (letter == 0) return true;
    }
}

/* Whether `part` is somewhere in `name`, as "4090" and "A100-80G" are in theirs. */
static bool name_holds(Text name, Text part) {
    do {
        Text ahead = name;
        Text wanted = part;

        int letter = next_letter(&wanted);
        while (letter != 0 && letter == next_letter(&ahead)) letter = next_letter(&wanted);
        if (letter == 0) return true;
    } while (next_letter(&name) != 0);
    return false;
}

static void refuse_name(Text name, Error *err) {
    char all_storage[512];
    char like_storage[512];
    Buffer all = buffer_over(all_storage, sizeof all_storage);
    Buffer like = buffer_over(like_storage, sizeof like_storage);
    size_t like_count = 0;

    for (const Product *product = catalogue; product < catalogue + COUNT(catalogue); product++) {
        if (product->usable_mib == 0) continue;

        buffer_format(&all, "%s, ", product->name);
        if (name_holds(text_of(product->name), name))
            buffer_format(&like, "%s%s", like_count++ > 0 ? " or " : "", product->name);
    }

    if (like_count >= 1 && like_count <= SUGGESTIONS_MAX)
        error_set(err, ERROR_USAGE, "there is no device '%.*s'; did you mean %s?", (int)name.length,
                  name.data, like.data);
    else
        error_set(err, ERROR_USAGE, "there is no device '%.*s'; give one of %sgpu:SIZE or cpu:SIZE",
                  (int)name.length, name.data, all.data);
}

const Product *catalogue_find(Text name, Error *err) {
    for (const Product *product = catalogue; product < catalogue + COUNT(catalogue); product++)
        if (names_match(name, text_of(product->name))) return product;

    refuse_name(name, err);
    return NULL;
}
