/* tokenize TOKENIZER_JSON VOCAB_SIZE [--no-jit]: answers each line of JSON with another.
 *
 *   {"text": "...", "add_special": true, "workspace": BYTES}  ->  {"ids": [...], "mallocs": N}
 *   {"vocabulary": true}  ->  {"bytes": ["HEX", ...], "special": [...], "strips_first_space": B}
 *
 * A failure is {"error": "...", "no_room": B}; one in loading goes to standard error. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/json.h"
#include "base/json_writer.h"
#include "text/tokenizer.h"

static bool has_jit = true;
static size_t malloc_count;

/* These two stand in front of the libraries' functions, to hide the JIT and to count calls. */

int pcre2_jit_compile(pcre2_code *code, uint32_t options) {
    int (*real)(pcre2_code *, uint32_t) = dlsym(RTLD_NEXT, "pcre2_jit_compile_8");
    return has_jit ? real(code, options) : PCRE2_ERROR_JIT_BADOPTION;
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void *malloc(size_t size) {
    static void *(*real)(size_t);
    if (!real) real = dlsym(RTLD_NEXT, "malloc");

    malloc_count++;
    return real(size);
}
#endif

static void print_error(const Error *err) {
    char storage[8 * sizeof err->message];
    Buffer line = buffer_over(storage, sizeof storage);
    JsonWriter writer = {.out = &line};

    json_begin_object(&writer, NULL);
    json_put_string(&writer, "error", err->message);
    json_put_bool(&writer, "no_room", err->kind == ERROR_NO_ROOM);
    json_end_object(&writer);
    puts(line.data);
}

static void print_encoding(const Tokenizer *tokenizer, const json_t *request) {
    Text text = json_text(json_member(request, "text"));
    bool add_special = json_is_true(json_member(request, "add_special"));

    Arena workspace = {.size = (size_t)json_integer_value(json_member(request, "workspace"))};
    workspace.base = malloc(max_size(workspace.size, 1));
    CHECK(workspace.base);

    Tokens tokens;
    Error err;
    size_t mallocs_before = malloc_count;

    if (tokenizer_encode(tokenizer, text, add_special, &workspace, &tokens, &err)) {
        printf("{\"mallocs\": %zu, \"ids\": [", malloc_count - mallocs_before);
        for (uint32_t i = 0; i < tokens.count; i++) printf("%s%u", i ? "," : "", tokens.ids[i]);
        puts("]}");
    } else {
        print_error(&err);
    }
    free(workspace.base);
}

static void print_vocabulary(const Tokenizer *tokenizer, uint32_t vocab_size) {
    printf("{\"bytes\": [");
    for (uint32_t id = 0; id < vocab_size; id++) {
        Text bytes = tokenizer_bytes(tokenizer, id);

        printf("%s\"", id ? "," : "");
        for (size_t i = 0; i < bytes.length; i++) printf("%02x", (uint8_t)bytes.data[i]);
        printf("\"");
    }

    printf("], \"special\": [");
    for (uint32_t id = 0, count = 0; id < vocab_size; id++) {
        if (tokenizer_is_special(tokenizer, id)) printf("%s%u", count++ ? "," : "", id);
    }

    printf("], \"strips_first_space\": %s}\n",
           tokenizer_strips_first_space(tokenizer) ? "true" : "false");
}

static void answer_requests(const Tokenizer *tokenizer, uint32_t vocab_size) {
    char *line = NULL;
    size_t capacity = 0;

    while (getline(&line, &capacity, stdin) > 0) {
        Error err;
        json_t *request = json_parse(text_of(line), NULL, &err);
        CHECK(request);

        if (json_member(request, "vocabulary")) {
            print_vocabulary(tokenizer, vocab_size);
        } else {
            print_encoding(tokenizer, request);
        }
        json_decref(request);
    }
    free(line);
}

int main(int argc, char **argv) {
    CHECK(argc >= 3);
    uint32_t vocab_size = (uint32_t)strtoul(argv[2], NULL, 10);
    has_jit = argc < 4 || strcmp(argv[3], "--no-jit") != 0;

    Arena plan = {0};
    tokenizer_layout(&plan, vocab_size);

    Arena memory;
    Arena workspace;
    Error err;
    CHECK(arena_reserve(&memory, plan.used, &err));
    CHECK(arena_reserve(&workspace, tokenizer_load_workspace_bytes(vocab_size), &err));

    Tokenizer *tokenizer = tokenizer_layout(&memory, vocab_size);
    bool loaded = tokenizer_load(tokenizer, argv[1], &workspace, &err);
    arena_release(&workspace);

    if (loaded) {
        answer_requests(tokenizer, vocab_size);
    } else {
        fprintf(stderr, "%s\n", err.message);
    }

    tokenizer_close(tokenizer);
    arena_release(&memory);
    return loaded ? 0 : 1;
}
