#include "server/reply.h"

#include "engine/timings.h"
#include "server/sse.h"

/* Pieces are gathered until there is this much to send. */
#define BATCH_BYTES (8 * KIB)
#define BUFFER_BYTES (BATCH_BYTES + PIECE_BYTES_MAX)

struct Reply {
    Engine *engine;
    Waker *waker;
    Request **requests;
    uint32_t request_count;
    bool streams;

    atomic_uint held; /* Requests that the engine has not released. */
    atomic_bool has_news;

    const Api *api;
    void *answer;
    JsonWriter json;
    Buffer buffer;
    size_t sent; /* Of the buffer. */
    bool owes_keep_alive;
    bool has_ended;
};

Reply *reply_layout(Arena *arena, const Api *api, const Draft *draft) {
    Reply *reply = arena_take(arena, 1, sizeof *reply);
    char *storage = arena_take(arena, BUFFER_BYTES, 1);
    Request **requests = arena_take(arena, draft->spec_count, sizeof(Request *));

    for (uint32_t i = 0; i < draft->spec_count; i++) {
        Request *request = request_layout(arena, &draft->specs[i]);
        if (requests) requests[i] = request;
    }

    void *answer = api->layout(arena, draft, requests);
    if (!reply) return NULL;

    *reply = (Reply){
        .requests = requests,
        .request_count = draft->spec_count,
        .streams = draft->streams,
        .has_news = true,
        .api = api,
        .answer = answer,
        .json.out = &reply->buffer,
        .buffer = buffer_over(storage, BUFFER_BYTES),
    };
    return reply;
}

/* On the engine's thread. */
static void notify(void *context, bool released) {
    Reply *reply = context;
    if (!released && !reply->streams) return;

    /* The last release may be the end of the reply's memory, so nothing is read after it. */
    Waker *waker = reply->waker;
    atomic_store(&reply->has_news, true);
    if (!released) return;

    atomic_fetch_sub(&reply->held, 1);
    waker_wake(waker);
}

static void wake_for_news(void *context) {
    Reply *reply = context;
    if (reply->streams && atomic_load(&reply->has_news)) waker_wake(reply->waker);
}

void reply_start(Reply *reply, Engine *engine, Waker *waker, double arrived_at) {
    for (uint32_t i = 0; i < reply->request_count; i++)
        timings_note_arrival(reply->requests[i], arrived_at);

    reply->engine = engine;
    reply->waker = waker;
    atomic_store(&reply->held, reply->request_count);

    for (uint32_t i = 0; i < reply->request_count; i++)
        engine_submit(engine, reply->requests[i], (Listener){notify, reply, wake_for_news});
}

void reply_cancel(Reply *reply) {
    for (uint32_t i = 0; i < reply->request_count; i++)
        if (request_progress(reply->requests[i]).finish == FINISH_NONE)
            engine_cancel(reply->engine, reply->requests[i]);
}

bool reply_is_released(const Reply *reply) {
    return atomic_load(&reply->held) == 0;
}

const Request *reply_first_cancelled(const Reply *reply) {
    for (uint32_t i = 0; i < reply->request_count; i++)
        if (request_progress(reply->requests[i]).finish == FINISH_CANCELLED)
            return reply->requests[i];
    return NULL;
}

bool reply_take_news(Reply *reply) {
    return atomic_exchange(&reply->has_news, false);
}

void reply_ask_keep_alive(Reply *reply) {
    reply->owes_keep_alive = true;
    atomic_store(&reply->has_news, true);
}

static void gather(Reply *reply) {
    WriteStatus status = reply->has_ended ? WRITE_END : WRITE_MORE;
    while (status == WRITE_MORE && reply->buffer.length < BATCH_BYTES)
        status = reply->api->write(reply->answer, &reply->json);

    CHECK(!reply->buffer.overflowed);
    reply->has_ended = status == WRITE_END;
}

static void refill(Reply *reply) {
    buffer_clear(&reply->buffer);
    reply->sent = 0;
    gather(reply);

    bool is_silent = reply->buffer.length == 0 && !reply->has_ended;
    if (is_silent && reply->owes_keep_alive) {
        if (reply->api->write_keep_alive)
            reply->api->write_keep_alive(reply->answer, &reply->json);
        else
            sse_write_comment(&reply->json);
        gather(reply);
    }
    reply->owes_keep_alive = false;
}

WriteStatus reply_read(Reply *reply, char *out, size_t capacity, size_t *length) {
    if (reply->sent == reply->buffer.length) refill(reply);

    *length = min_size(reply->buffer.length - reply->sent, capacity);
    memcpy(out, reply->buffer.data + reply->sent, *length);
    reply->sent += *length;

    if (*length > 0) return WRITE_MORE;
    return reply->has_ended ? WRITE_END : WRITE_WAIT;
}

ReplyTotals reply_totals(const Reply *reply) {
    ReplyTotals totals = {0};

    for (uint32_t i = 0; i < reply->request_count; i++) {
        totals.prompt_tokens += request_spec(reply->requests[i])->prompt.count;
        totals.generated_tokens += request_progress(reply->requests[i]).generated;
    }
    return totals;
}
