/* Prints as JSON the launches in its arguments, or else in standard input. */
#include <stdio.h>

#include "base/json_writer.h"
#include "explain/input/input.h"

static void put_words(JsonWriter *json, const char *key, LaunchWords words) {
    json_begin_array(json, key);
    for (size_t i = 0; i < words.count; i++) json_put_string(json, NULL, words.items[i]);
    json_end_array(json);
}

static void put_flags(JsonWriter *json, const char *key, const Launch *launch, bool in_command) {
    json_begin_object(json, key);
    for (size_t i = 0; i < launch->flag_count; i++) {
        const LaunchFlag *flag = &launch->flags[i];
        if ((flag->word != LAUNCH_NO_WORD) != in_command) continue;

        if (in_command && flag->value)
            CHECK(text_ends_with(text_of(launch->command.items[flag->value_word]),
                                 text_of(flag->value)));
        json_put_key(json, text_of(flag->name));
        json_put_string(json, NULL, flag->value);
    }
    json_end_object(json);
}

static void put_evidence(JsonWriter *json, const LaunchEvidence *evidence) {
    json_put_bool(json, "is_log", evidence->is_log);
    json_put_bool(json, "failed", evidence->failed);
    json_put_bool(json, "started", evidence->started);
    json_put_string(json, "stage", launch_stage_name(evidence->stage));
    json_put_string(json, "message", evidence->message);
    json_put_size(json, "card", evidence->card_bytes);
    json_put_size(json, "start_free", evidence->start_free_bytes);
    json_put_size(json, "free", evidence->free_bytes);
    json_put_size(json, "allocated", evidence->allocated_bytes);
    json_put_size(json, "asked", evidence->asked_bytes);
    json_put_size(json, "weights", evidence->weights_bytes);
    json_put_size(json, "first_layer", evidence->first_layer);
    json_put_size(json, "end_layer", evidence->end_layer);
}

static void put_launch(JsonWriter *json, const Launch *launch, bool is_attempt) {
    json_begin_object(json, NULL);
    json_put_string(json, "name", launch->name);
    json_put_bool(json, "is_attempt", is_attempt);
    json_put_string(json, "engine", launch_engine_name(launch->engine));
    json_put_string(json, "version", launch->version);
    json_put_string(json, "model", launch->model);
    put_words(json, "prefix", launch->prefix);
    put_words(json, "command", launch->command);
    put_flags(json, "flags", launch, true);
    put_flags(json, "implied", launch, false);
    put_words(json, "environment", launch->environment);
    put_words(json, "gpus", launch->gpus);
    put_words(json, "warnings", launch->warnings);
    put_evidence(json, &launch->evidence);
    json_end_object(json);
}

int main(int argc, char **argv) {
    static char input[INPUT_BYTES_MAX + 1];
    static char output[8 * MIB];
    static Launches launches;
    size_t bytes = argc > 1 ? 0 : fread(input, 1, sizeof input, stdin);

    Error err = {0};
    Arena arena;
    CHECK(arena_reserve(&arena, input_arena_bytes(bytes), &err));

    bool ok = argc > 1 ? input_read_words((const char *const *)argv + 1, (size_t)argc - 1, &arena,
                                          &launches, &err)
                       : input_read_text(input, bytes, &arena, &launches, &err);
    if (!ok) {
        fprintf(stderr, "%s\n", err.message);
        return 2;
    }

    Buffer out = buffer_over(output, sizeof output);
    JsonWriter json = {.out = &out};
    json_begin_array(&json, NULL);
    for (size_t i = 0; i < launches.count; i++)
        put_launch(&json, &launches.items[i], launches.are_attempts);
    json_end_array(&json);

    CHECK(!out.overflowed);
    puts(output);
    return 0;
}
