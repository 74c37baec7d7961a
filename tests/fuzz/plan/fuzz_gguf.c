/* A choice of Form, and then the head of a GGUF file. */
#include "fuzz/model.h"

#define DATA_BYTES (6 * MIB)
#define MAGIC "GGUF\x03"

typedef enum Form {
    FORM_WHOLE, /* Zeros follow, for its tensors. */
    FORM_AS_IS,
    FORM_SPLIT, /* Two heads, each of them whole. */
    FORM_COUNT,
} Form;

void fuzz_start(void) {
}

static Path write_whole(const char *name, Text head) {
    Path path = fuzz_file(name, head);
    fuzz_lengthen(&path, DATA_BYTES);
    return path;
}

static Path write_split(Text heads) {
    const char *second = memmem(heads.data + 1, heads.length - 1, MAGIC, strlen(MAGIC));
    size_t first_bytes = second ? (size_t)(second - heads.data) : heads.length;

    write_whole("model-00002-of-00002.gguf", text_after(heads, first_bytes));
    return write_whole("model-00001-of-00002.gguf", (Text){heads.data, first_bytes});
}

bool fuzz_one(Text input) {
    Form form = fuzz_choice(&input, FORM_COUNT);
    if (input.length == 0) return false;

    Path path = form == FORM_SPLIT   ? write_split(input)
                : form == FORM_WHOLE ? write_whole("model.gguf", input)
                                     : fuzz_file("model.gguf", input);
    return model_try(path.text);
}
