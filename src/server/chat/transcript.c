#include "server/chat/transcript.h"

/* All that a rewind starts afresh. */
typedef struct Place {
    OutputReader reader;
    ReplyEvent ahead; /* Read from the parser, and not yet passed on. */
    bool has_ahead;
    bool is_past_output;

    bool is_in_item;
    ItemKind kind;
    uint32_t items; /* These two count those that have ended. */
    uint32_t calls;

    uint32_t fresh_tokens; /* Since the parser last had something. */
    uint32_t reasoning_tokens;
} Place;

struct Transcript {
    TranscriptSpec spec;
    const Request *request;
    ReplyParser *parser;
    uint64_t salt;
    uint32_t limit;
    Place place;
};

Transcript *transcript_layout(Arena *arena, const TranscriptSpec *spec, const Request *request) {
    Transcript *transcript = arena_take(arena, 1, sizeof *transcript);
    ReplyParser *parser = reply_parser_layout(arena, &spec->reply);
    if (!transcript) return NULL;

    *transcript = (Transcript){
        .spec = *spec,
        .request = request,
        .parser = parser,
        .salt = os_random(),
        .limit = UINT32_MAX,
    };
    transcript->spec.reply.tools = NULL;
    transcript_rewind(transcript, 0);
    return transcript;
}

static bool is_hidden(const TranscriptSpec *spec, uint32_t token) {
    if (spec->shows_special_tokens || !tokenizer_is_special(spec->tokenizer, token)) return false;

    return !reply_is_marker(spec->reply.format, tokenizer_bytes(spec->tokenizer, token));
}

/* Gives the parser a token, or the end. ITEM_GROWS when it did. */
static TranscriptStep feed(Transcript *transcript) {
    Place *place = &transcript->place;
    if (place->reader.position >= transcript->limit) return TRANSCRIPT_WAITS;

    OutputEvent output;
    OutputStatus status = output_next(&place->reader, &output);
    if (status == OUTPUT_WAIT) return TRANSCRIPT_WAITS;

    if (status == OUTPUT_TOKEN) {
        place->fresh_tokens++;
        if (!is_hidden(&transcript->spec, output.token))
            reply_parser_push(transcript->parser, output.text);
        return ITEM_GROWS;
    }

    if (request_progress(transcript->request).finish == FINISH_CANCELLED) return TRANSCRIPT_BREAKS;
    reply_parser_finish(transcript->parser);
    return ITEM_GROWS;
}

static ItemKind kind_of(ReplyEvent event) {
    if (event.kind == REPLY_REASONING) return ITEM_REASONING;
    return event.kind == REPLY_TEXT ? ITEM_TEXT : ITEM_CALL;
}

/* ITEM_GROWS once there is something ahead. */
static TranscriptStep look_ahead(Transcript *transcript) {
    Place *place = &transcript->place;

    while (!place->has_ahead) {
        if (place->is_past_output) return TRANSCRIPT_ENDS;
        ReplyStatus status = reply_parser_next(transcript->parser, &place->ahead);

        if (status == REPLY_HUNGRY) {
            TranscriptStep step = feed(transcript);
            if (step != ITEM_GROWS) return step;
        } else if (status == REPLY_END) {
            place->is_past_output = true;
        } else {
            ItemKind kind = kind_of(place->ahead);
            if (kind == ITEM_REASONING) place->reasoning_tokens += place->fresh_tokens;
            place->fresh_tokens = 0;
            place->has_ahead =
                kind != ITEM_CALL || place->calls == 0 || !transcript->spec.allows_one_call;
        }
    }
    return ITEM_GROWS;
}

static TranscriptEvent event_at(const Place *place, TranscriptStep step, Text text) {
    return (TranscriptEvent){step, place->kind, place->items, place->calls, text, false};
}

static TranscriptEvent end_item(Transcript *transcript) {
    Place *place = &transcript->place;
    TranscriptEvent event = event_at(place, ITEM_ENDS, text_of(""));
    event.is_cut_off =
        place->is_past_output && request_progress(transcript->request).finish == FINISH_LENGTH;

    place->is_in_item = false;
    place->items++;
    place->calls += place->kind == ITEM_CALL;
    return event;
}

TranscriptEvent transcript_next(Transcript *transcript) {
    Place *place = &transcript->place;

    TranscriptStep step = look_ahead(transcript);
    if (step == TRANSCRIPT_ENDS && place->is_in_item) return end_item(transcript);
    if (step != ITEM_GROWS) return event_at(place, step, text_of(""));

    ReplyEvent ahead = place->ahead;
    if (!place->is_in_item) {
        place->is_in_item = true;
        place->kind = kind_of(ahead);
        place->has_ahead = ahead.kind != REPLY_CALL_START;
        return event_at(place, ITEM_BEGINS, place->has_ahead ? text_of("") : ahead.text);
    }

    if (kind_of(ahead) != place->kind) return end_item(transcript);

    place->has_ahead = false;
    if (ahead.kind == REPLY_CALL_END) return end_item(transcript);
    return event_at(place, ITEM_GROWS, ahead.text);
}

void transcript_rewind(Transcript *transcript, uint32_t item) {
    Place *place = &transcript->place;
    *place = (Place){0};
    output_open(&place->reader, transcript->request, transcript->spec.tokenizer, false);
    reply_parser_reset(transcript->parser);

    while (place->items < item) CHECK(transcript_next(transcript).step <= ITEM_ENDS);
}

void transcript_set_limit(Transcript *transcript, uint32_t position) {
    transcript->limit = position;
}

uint32_t transcript_calls(const Transcript *transcript) {
    return transcript->place.calls;
}

uint32_t transcript_reasoning_tokens(const Transcript *transcript) {
    return transcript->place.reasoning_tokens;
}

Id transcript_id(const Transcript *transcript, const char *prefix, uint32_t item) {
    return id_from_seed(prefix, hash_mix(transcript->salt + item));
}
