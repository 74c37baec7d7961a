/* reply.h: a request's whole share of memory: what the engine runs, and the small buffer that the
 * answer passes through. For the HTTP thread; the engine only raises its flags. */
#ifndef SNUG_SERVER_REPLY_H
#define SNUG_SERVER_REPLY_H

#include "base/waker.h"
#include "server/api.h"

typedef struct Reply Reply;

/* NULL while the arena is measuring. Nothing that the draft points to is used afterwards. */
Reply *reply_layout(Arena *arena, const Api *api, const Draft *draft);

void reply_start(Reply *reply, Engine *engine, Waker *waker, double arrived_at);
void reply_cancel(Reply *reply);

/* Whether the engine has let go of every request, so that the memory may be used again. */
bool reply_is_released(const Reply *reply);

/* A request that the engine gave up on, or NULL. */
const Request *reply_first_cancelled(const Reply *reply);

/* Whether there may be more to read than at the last call. */
bool reply_take_news(Reply *reply);

/* The next read gives something, even if the engine has not. */
void reply_ask_keep_alive(Reply *reply);

/* Copies the answer's next bytes. With none to give, says why: WRITE_WAIT or WRITE_END.
 * An answer that is not streamed must have been released. */
WriteStatus reply_read(Reply *reply, char *out, size_t capacity, size_t *length);

typedef struct ReplyTotals {
    size_t prompt_tokens;
    size_t generated_tokens;
} ReplyTotals;

ReplyTotals reply_totals(const Reply *reply);

#endif
