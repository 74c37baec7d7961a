#include "explain/rules/service.h"

#include <stdarg.h>
#include <stdio.h>

void service_note(Service *service, NoteKind kind, const char *format, ...) {
    if (service->note_count == NOTES_MAX) return;

    Note *note = &service->notes[service->note_count++];
    note->kind = kind;

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note->text, sizeof note->text, format, arguments);
    va_end(arguments);
}

void service_conclude(Service *service, Verdict verdict, LaunchStage stage, const char *format,
                      ...) {
    service->verdict = verdict;
    service->stage = stage;

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(service->reason, sizeof service->reason, format, arguments);
    va_end(arguments);
}

bool service_splits_evenly(const Service *service, const Setup *setup) {
    return !service_has_rules(service) ||
           rank_count_divides(&service->stock->subject.shape,
                              setup_split(setup, KNOB_TENSOR_PARALLEL));
}

Rank service_rank(const Service *service, const Setup *setup) {
    const LaunchEvidence *evidence = &service->launch->evidence;
    LayerRange given = {evidence->first_layer, evidence->end_layer};

    if (given.first < given.end && given.end <= service->stock->subject.shape.layer_count)
        return rank_of_layers(service->stock, setup, &service->card, given);
    Rank rank = rank_of(service->stock, setup, &service->card);

    /* What the engine measured beats a range. A pipeline's stages log unlike figures. */
    if (evidence->weights_bytes > 0 && setup_split(setup, KNOB_PIPELINE_PARALLEL) == 1 &&
        setup_ranks(setup) == setup_ranks(&service->setup)) {
        rank.weights = (double)evidence->weights_bytes;
        rank.padding = range_of(0);
    }
    return rank;
}

const char *service_engine(const Service *service) {
    static const char *const names[] = {
        [LAUNCH_ENGINE_UNKNOWN] = "an unknown engine",
        [LAUNCH_VLLM] = "vLLM",
        [LAUNCH_SGLANG] = "SGLang",
        [LAUNCH_PARALLAX] = "Parallax",
        [LAUNCH_TUTEL] = "Tutel",
    };
    return names[service->launch->engine];
}

const char *verdict_name(Verdict verdict) {
    static const char *const names[] = {
        [VERDICT_STARTS] = "starts",
        [VERDICT_UNKNOWN] = "unknown",
        [VERDICT_AT_RISK] = "at-risk",
        [VERDICT_FAILS] = "fails",
    };
    return names[verdict];
}
