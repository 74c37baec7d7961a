/* turn.h: one turn of the model in a conversation: what the engine is asked, and how its output
 * is to be read. */
#ifndef SNUG_SERVER_CHAT_TURN_H
#define SNUG_SERVER_CHAT_TURN_H

#include "server/chat/prompt.h"
#include "server/chat/transcript.h"
#include "server/generation.h"

typedef struct Turn {
    const ServedModel *model;
    TranscriptSpec transcript;
    bool fills_context; /* The context limits the answer, and not the request's own limit. */
} Turn;

/* `generation` has been read. Sets the draft's requests, and leaves its details to the caller. */
bool turn_draft(const Call *call, ChatTranslator translate, Generation *generation, Turn *turn,
                Draft *draft, Refusal *refusal);

/* For output that is no turn of a conversation. Does nothing unless JSON is wanted. */
bool turn_constrain_bare(const Call *call, JsonFormat json, RequestSpec *spec, Error *err);

#endif
