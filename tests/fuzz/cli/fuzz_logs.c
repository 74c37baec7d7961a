/* A choice of hardware, a choice of whether lines are the words of a command, and then what is
 * pasted into `snug explain`: a log, a compose file or a command. */
#include <stdlib.h>

#include "cli/explain_view.h"
#include "explain/input/input.h"
#include "fuzz/fuzz.h"

#define WORDS_MAX 64

/* Judging takes a hundred times as long as reading, so most choices name no hardware and skip it.
 */
#define CHOICES 32

static const char *const hardware[] = {NULL, "L4", "4xH100", "2x2xA100-40GB:30GiB"};
static Machines machines[COUNT(hardware)];
static FILE *nowhere;

void fuzz_start(void) {
    Error err;
    for (size_t i = 1; i < COUNT(hardware); i++)
        CHECK(machines_add(&machines[i], hardware[i], &err));

    fuzz_file("config.json",
              text_of("{\"model_type\": \"llama\", \"architectures\": [\"LlamaForCausalLM\"],"
                      " \"vocab_size\": 256000, \"hidden_size\": 8192, \"num_hidden_layers\": 4,"
                      " \"intermediate_size\": 65536, \"num_attention_heads\": 64,"
                      " \"max_position_embeddings\": 131072}"));
    nowhere = fopen("/dev/null", "w");
    CHECK(nowhere);
}

static bool read_words(Text input, Arena *arena, Launches *launches, Error *err) {
    char *lines = strndup(input.data, input.length);
    const char *words[WORDS_MAX];
    size_t count = 0;

    for (char *rest = lines; rest && count < WORDS_MAX;) words[count++] = strsep(&rest, "\n");
    bool is_read = input_read_words(words, count, arena, launches, err);
    free(lines);
    return is_read;
}

static void touch_launch(const Launch *launch) {
    LaunchWords lists[] = {launch->prefix, launch->command, launch->environment, launch->gpus,
                           launch->warnings};

    for (const LaunchWords *list = lists; list < lists + COUNT(lists); list++)
        for (size_t i = 0; i < list->count; i++) fuzz_touch(text_of(list->items[i]));

    for (size_t i = 0; i < launch->flag_count; i++) {
        const LaunchFlag *flag = &launch->flags[i];
        CHECK(flag->word == LAUNCH_NO_WORD || flag->value_word < launch->command.count);
    }
}

static void show(const Explanation *explanation) {
    static char storage[2 * MIB];
    Buffer json = buffer_over(storage, sizeof storage);

    explanation_write_json(explanation, &json);
    CHECK(json.overflowed || fuzz_is_json(buffer_text(&json)));
    explain_view_print(nowhere, explanation);
}

static bool explain(Launches *launches, const Machines *on, Error *err) {
    static Explanation explanation;
    explanation = (Explanation){0};

    /* An input must not choose which folder is opened, or have the Hub asked. */
    for (size_t i = 0; i < launches->count; i++)
        if (launches->items[i].model) launches->items[i].model = fuzz_folder();

    bool is_made = explanation_make(&explanation, launches, (ExplainFlags){.on = on}, err);
    if (is_made) show(&explanation);
    explanation_close(&explanation);
    return is_made;
}

bool fuzz_one(Text input) {
    static Arena memory;
    static Launches launches;
    uint32_t choice = fuzz_choice(&input, CHOICES);
    bool is_split = fuzz_choice(&input, 2);

    fuzz_arena(&memory, input_arena_bytes(MIB));
    Arena arena = fuzz_arena(&memory, input_arena_bytes(min_size(input.length, MIB)));

    Error err = {0};
    bool is_read = is_split ? read_words(input, &arena, &launches, &err)
                            : input_read_text(input.data, input.length, &arena, &launches, &err);
    if (!is_read) return fuzz_refused(&err);

    for (size_t i = 0; i < launches.count; i++) touch_launch(&launches.items[i]);
    return choice >= COUNT(machines) || explain(&launches, &machines[choice], &err) ||
           fuzz_refused(&err);
}
