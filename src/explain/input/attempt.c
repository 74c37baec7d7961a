#include "explain/input/attempt.h"

#include <math.h>
#include <stdlib.h>

#include "base/scan.h"
#include "explain/input/command.h"
#include "explain/input/flags.h"
#include "explain/input/logged.h"

#define POOL_BYTES_MAX 1e15

bool attempt_is_ended_by(const Attempt *attempt, const Clue *clue) {
    const LaunchEvidence *evidence = &attempt->evidence;
    bool is_over = evidence->failed || evidence->started;

    switch (clue->kind) {
    case CLUE_BANNER:
    case CLUE_GIVEN_ARGUMENTS:
    case CLUE_ALL_ARGUMENTS: return is_over || attempt->arguments || attempt->config;
    case CLUE_CONFIG: return is_over && !attempt->arguments;
    case CLUE_ASSIGNMENT: return is_over;
    case CLUE_READY: return evidence->failed;
    default: return false;
    }
}

/* vLLM gives it in GiB, and `amount` would lose its sign. */
static void note_pool(LaunchEvidence *evidence, const PhraseValue *value) {
    double bytes = strtod(value->text, NULL) * (double)GIB;
    if (fabs(bytes) > POOL_BYTES_MAX) return;

    evidence->pool_bytes = evidence->has_pool_bytes ? fmin(evidence->pool_bytes, bytes) : bytes;
    evidence->has_pool_bytes = true;
}

/* Ranks differ. The one with least room and most weights is the one that fails. */
static void note_value(Attempt *attempt, ClueValue meaning, const PhraseValue *value) {
    LaunchEvidence *evidence = &attempt->evidence;
    uint64_t amount = value->amount;

    switch (meaning) {
    case VALUE_IGNORED: break;
    case VALUE_VERSION: attempt->version = *value; break;
    case VALUE_CARD: evidence->card_bytes = amount; break;
    case VALUE_FREE: evidence->free_bytes = amount; break;
    case VALUE_ALLOCATED: evidence->allocated_bytes = amount; break;
    case VALUE_ASKED: evidence->asked_bytes = amount; break;
    case VALUE_WEIGHTS: evidence->weights_bytes = max_size(evidence->weights_bytes, amount); break;
    case VALUE_POOL: note_pool(evidence, value); break;
    case VALUE_POOL_TOKENS: evidence->pool_tokens = amount; break;
    case VALUE_POOL_IS_EMPTY: evidence->pool_is_empty = true; break;
    case VALUE_CONTEXT: evidence->context = (uint32_t)min_size(amount, UINT32_MAX); break;
    case VALUE_FIRST_LAYER: evidence->first_layer = (uint32_t)min_size(amount, UINT32_MAX); break;
    case VALUE_END_LAYER: evidence->end_layer = (uint32_t)min_size(amount, UINT32_MAX); break;
    case VALUE_START_FREE:
        /* Once weights are loaded, what is free is a draft model's start. */
        if (!evidence->start_free_bytes ||
            (amount < evidence->start_free_bytes && !evidence->weights_bytes))
            evidence->start_free_bytes = amount;
        break;
    }
}

/* The first failure is the cause; other ranks and outer handlers repeat it. */
static void note_failure(Attempt *attempt, const Clue *clue, const PhraseMatch *match) {
    LaunchEvidence *evidence = &attempt->evidence;
    attempt->failed_allocations += clue->values[0] == VALUE_ASKED;
    if (evidence->failed) return;

    evidence->failed = true;
    evidence->stage = clue->stage         ? clue->stage
                      : evidence->started ? LAUNCH_STAGE_RUNTIME
                                          : attempt->reached;

    Buffer message = buffer_over(attempt->message, sizeof attempt->message);
    phrase_write(clue->phrase, match, &message);
}

void attempt_note(Attempt *attempt, const Clue *clue, const PhraseMatch *match) {
    attempt->evidence.is_log = true;

    /* Parallax runs on SGLang's code, and SGLang on some of vLLM's: the outermost is the engine. */
    if (clue->engine > attempt->engine) attempt->engine = clue->engine;

    switch (clue->kind) {
    case CLUE_PROGRESS:
        if (clue->stage) attempt->reached = clue->stage;
        break;
    case CLUE_FAILURE: note_failure(attempt, clue, match); break;
    case CLUE_READY: attempt->evidence.started = true; break;
    case CLUE_CONFIG: attempt->config = match->end; break;
    case CLUE_ASSIGNMENT: attempt->assignment = match->end; break;
    case CLUE_GIVEN_ARGUMENTS:
    case CLUE_ALL_ARGUMENTS:
        attempt->arguments_clue = clue;
        attempt->arguments = match->end;
        break;
    default: break;
    }

    bool is_of_allocation = clue->kind == CLUE_ALLOCATION || clue->values[0] == VALUE_ASKED;
    if (is_of_allocation && attempt->failed_allocations > 1) return;
    for (size_t i = 0; i < PHRASE_VALUES_MAX; i++)
        note_value(attempt, clue->values[i], &match->values[i]);
}

/* The best source gives the command, and the others fill its gaps. */
static void add_source(Reader *reader, Launch *launch, Launch source) {
    if (launch->command.count == 0 && launch->prefix.count == 0) {
        *launch = source;
        return;
    }
    if (!launch->model) launch->model = source.model;

    /* The engine logs a checkpoint's own quantization as if it had been asked for. */
    size_t kept = 0;
    for (size_t i = 0; i < source.flag_count; i++)
        if (!text_is_listed(text_of(source.flags[i].name), "quantization dtype model-path"))
            source.flags[kept++] = source.flags[i];
    source.flag_count = kept;
    flags_add_implied(reader, launch, &source);
}

static uint32_t layer_flag(const Launch *launch, const char *name) {
    const LaunchFlag *flag = launch_flag(launch, name);
    return flag && flag->value ? (uint32_t)strtoul(flag->value, NULL, 10) : 0;
}

Launch attempt_launch(Reader *reader, const Attempt *attempt) {
    Launch launch = attempt->typed;
    LaunchEngine engine = launch.engine ? launch.engine : attempt->engine;

    if (attempt->arguments)
        add_source(reader, &launch,
                   attempt->arguments_clue->kind == CLUE_GIVEN_ARGUMENTS
                       ? logged_given(reader, engine, attempt->arguments)
                       : logged_settings(reader, engine, attempt->arguments));
    if (attempt->config)
        add_source(reader, &launch, logged_settings(reader, engine, attempt->config));
    if (attempt->assignment)
        add_source(reader, &launch, logged_settings(reader, engine, attempt->assignment));
    if (!launch.engine) launch.command = command_program(reader, engine);

    launch.engine = engine;
    launch.name = engine ? launch_engine_name(engine) : "unknown";
    if (attempt->version.text[0] && engine == LAUNCH_VLLM)
        launch.version = reader_keep(reader, text_of(attempt->version.text));

    launch.evidence = attempt->evidence;
    if (launch.evidence.failed)
        launch.evidence.message = reader_keep(reader, text_of(attempt->message));
    if (launch.evidence.is_log && launch.evidence.end_layer == 0) {
        launch.evidence.first_layer = layer_flag(&launch, "start-layer");
        launch.evidence.end_layer = layer_flag(&launch, "end-layer");
    }
    return launch;
}
