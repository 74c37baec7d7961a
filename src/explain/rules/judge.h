/* judge.h: from a replay and a log to a verdict, in words. */
#ifndef SNUG_EXPLAIN_RULES_JUDGE_H
#define SNUG_EXPLAIN_RULES_JUDGE_H

#include "explain/rules/service.h"

/* Replays what can be replayed, and concludes from that alone. */
void judge_by_replay(Service *service);

/* Then a log has the last word on what happened, and the replay says why. */
void judge_by_log(Service *service);

/* For a service that has its GPUs to itself. */
void judge_find_fix(Service *service);

/* Once any fix is known: what cannot help, and what to do where no flag does. */
void judge_advise(Service *service, bool is_alone);

/* Why the sum of `service->hurdle` comes out as it does, as the service's reason. */
void judge_give_reason(Service *service, Verdict verdict, LaunchStage stage);

#endif
