/* service.h: one launch, all that is known of it, and the judgement on it. */
#ifndef SNUG_EXPLAIN_RULES_SERVICE_H
#define SNUG_EXPLAIN_RULES_SERVICE_H

#include "explain/rules/replay.h"

#define NOTES_MAX 12
#define NOTE_BYTES 480
#define MISSING_MAX 3

/* In the order in which they are printed. */
typedef enum NoteKind {
    NOTE_SHOWN,  /* The log says so. */
    NOTE_LIKELY, /* An inference. */
    NOTE_NO_HELP,
    NOTE_ADVICE,
    NOTE_CAVEAT,
    NOTE_KIND_COUNT,
} NoteKind;

typedef struct Note {
    NoteKind kind;
    char text[NOTE_BYTES];
} Note;

typedef struct Fix {
    bool exists;
    bool needs_free_card; /* It works only once the memory that the log shows taken is freed. */
    Setup setup;
    Range pool_tokens;
} Fix;

typedef struct Service {
    const Launch *launch;
    const char *model;
    const char *version;
    const Stock *stock; /* NULL when the model is unknown or out of reach. */
    Setup setup;
    Card card; /* Of no size when it is unknown. */

    bool is_contradicted; /* The log is worse than the sums, and does not say by how much. */
    bool is_replayed;
    Replay replay;
    Hurdle hurdle; /* The sum to show; HURDLE_COUNT where the cause is not memory. */

    Verdict verdict;
    LaunchStage stage;
    char reason[NOTE_BYTES];
    Note notes[NOTES_MAX];
    size_t note_count;
    const char *missing[MISSING_MAX];
    size_t missing_count;
    Fix fix;
} Service;

void service_note(Service *service, NoteKind kind, const char *format, ...) PRINTF_LIKE(3);
void service_conclude(Service *service, Verdict verdict, LaunchStage stage, const char *format, ...)
    PRINTF_LIKE(4);

static inline bool service_can_replay(const Service *service) {
    return service->stock && service->card.total_bytes > 0;
}

/* Whether the replay accounts for its trouble, as against a log alone showing some. */
static inline bool service_is_explained(const Service *service) {
    return service->is_replayed && !service->is_contradicted &&
           (service->hurdle == HURDLE_COUNT ||
            sum_verdict(&service->replay.sums[service->hurdle]) != VERDICT_STARTS);
}

/* Whether the engine has a budget and a pool that snug knows the rules of. */
static inline bool service_has_rules(const Service *service) {
    return service->launch->engine == LAUNCH_VLLM || service->launch->engine == LAUNCH_SGLANG;
}

/* False where the engine refuses to share the model's heads between that many ranks. */
bool service_splits_evenly(const Service *service, const Setup *setup);

/* Its fullest rank under other settings, or the layers that the log says it was given. */
Rank service_rank(const Service *service, const Setup *setup);

/* As people write it: "vLLM". */
const char *service_engine(const Service *service);

const char *verdict_name(Verdict verdict);

#endif
