/* Parts: config.json, model.safetensors.index.json, and two files of weights. Without an index
 * there is one. A file that starts with "{" is only its header, and gets its length and zeros. */
#include <stdlib.h>

#include "fuzz/model.h"

#define DATA_BYTES_MAX (1024 * GIB)

void fuzz_start(void) {
}

/* The largest second number of any "data_offsets". */
static uint64_t data_bytes_of(const char *header) {
    uint64_t bytes = 0;

    for (const char *at = header; (at = strstr(at, "data_offsets")) && (at = strchr(at, ','));)
        bytes = max_size(bytes, strtoull(++at, NULL, 10));
    return min_size(bytes, DATA_BYTES_MAX);
}

static void write_weights(const char *name, Text part) {
    if (!text_starts_with(part, text_of("{"))) {
        fuzz_file(name, part);
        return;
    }

    uint64_t length = part.length;
    char *head = calloc(sizeof length + length + 1, 1);
    CHECK(head);
    memcpy(head, &length, sizeof length);
    memcpy(head + sizeof length, part.data, length);

    Path path = fuzz_file(name, (Text){head, sizeof length + length});
    fuzz_lengthen(&path, data_bytes_of(head + sizeof length));
    free(head);
}

bool fuzz_one(Text input) {
    fuzz_file("config.json", fuzz_part(&input));
    Text index = fuzz_part(&input);
    Text first = fuzz_part(&input);

    fuzz_file("model.safetensors.index.json", index);
    write_weights("model.safetensors", index.length > 0 ? text_of("") : first);
    write_weights("1.safetensors", index.length > 0 ? first : text_of(""));
    write_weights("2.safetensors", input);
    return model_try(fuzz_folder());
}
