/* fuzz_NAME FILE...: runs a target on each file without libFuzzer.
 * Prints a line of JSON for each: null if it was taken, or else the reason why not. */
#include <stdio.h>
#include <stdlib.h>

#include "base/json_writer.h"
#include "fuzz/fuzz.h"

static void print_verdict(bool is_taken) {
    char storage[8 * sizeof fuzz_refusal.message];
    Buffer line = buffer_over(storage, sizeof storage);
    JsonWriter writer = {.out = &line};

    json_put_string(&writer, NULL, fuzz_refusal.message);
    puts(is_taken ? "null" : line.data);
    fflush(stdout);
}

int main(int argc, char **argv) {
    fuzz_start();

    for (int i = 1; i < argc; i++) {
        Error err;
        Text contents;
        CHECK(file_read(argv[i], SIZE_MAX, NULL, &contents, &err));

        /* Without the NUL after it, as libFuzzer gives it. */
        char *input = malloc(max_size(contents.length, 1));
        CHECK(input);
        memcpy(input, contents.data, contents.length);

        fuzz_refusal = (Error){0};
        print_verdict(fuzz_one((Text){input, contents.length}));
        free(input);
        file_free(contents);
    }
    return 0;
}
