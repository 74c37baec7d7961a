#include "explain/corrected.h"

#include <stdio.h>

static bool is_changed(const Service *service, Knob knob) {
    return service->fix.setup.knobs[knob] != service->setup.knobs[knob];
}

static void write_knob(const Service *service, Knob knob, WordSink sink) {
    char word[64];

    snprintf(word, sizeof word, "--%s", knob_name(service->launch->engine, knob));
    sink.take(sink.context, word);
    snprintf(word, sizeof word, "%.10g", service->fix.setup.knobs[knob]);
    sink.take(sink.context, word);
}

/* The changed knob that this word of the command starts to set, or KNOB_COUNT. */
static Knob knob_at(const Service *service, size_t word) {
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        const LaunchFlag *flag = knob_flag(service->launch, knob);
        if (flag && flag->word == word && is_changed(service, knob)) return knob;
    }
    return KNOB_COUNT;
}

void corrected_write(const Service *service, WordSink sink) {
    const Launch *launch = service->launch;
    bool is_written[KNOB_COUNT] = {0};

    for (size_t i = 0; i < launch->prefix.count; i++)
        sink.take(sink.context, launch->prefix.items[i]);

    for (size_t i = 0; i < launch->command.count; i++) {
        Knob knob = knob_at(service, i);
        if (knob == KNOB_COUNT) {
            sink.take(sink.context, launch->command.items[i]);
            continue;
        }

        write_knob(service, knob, sink);
        is_written[knob] = true;
        i = knob_flag(launch, knob)->value_word;
    }

    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (is_changed(service, knob) && !is_written[knob]) write_knob(service, knob, sink);
}

static void add_change(void *context, const char *word) {
    Buffer *out = context;
    if (out->length > 0) buffer_add_char(out, ' ');
    buffer_add_string(out, word);
}

void corrected_write_changes(const Service *service, Buffer *out) {
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (is_changed(service, knob)) write_knob(service, knob, (WordSink){add_change, out});
}
