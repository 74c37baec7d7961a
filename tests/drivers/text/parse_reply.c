/* parse_reply.c: one JSON request a line in, one JSON answer a line out.
 *
 * In:  "template" (its source), "prompt", "tools", "max_tokens", "output", "special_tokens", and
 *      "seed", which has the output split at every byte and at random too.
 * Out: "parts" (pairs of a kind and its joined text), "early_bytes" (what came before the finish),
 *      "splits", "differing_splits", "syntax", "markers" and "memory_bytes". */
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/json_writer.h"
#include "base/utf8.h"
#include "text/reply/parser.h"

#define TRANSCRIPT_BYTES (64 * MIB)
#define RANDOM_SPLITS 20
#define EVERY_SPLIT_BYTES_MAX 4096

typedef struct Transcript {
    Buffer text; /* JSON. */
    JsonWriter writer;
    bool is_open;
    ReplyEventKind kind;
    size_t bytes;
    size_t early_bytes;
} Transcript;

static void end_part(Transcript *transcript) {
    if (!transcript->is_open) return;
    json_end_string(&transcript->writer);
    json_end_array(&transcript->writer);
}

static void record(Transcript *transcript, ReplyEvent event) {
    static const char *const kinds[] = {"text", "reasoning", "call", "arguments", "end"};

    CHECK(event.text.length <= REPLY_PIECE_BYTES_MAX && utf8_is_valid(event.text));
    CHECK((event.text.length == 0) == (event.kind == REPLY_CALL_END));

    if (!transcript->is_open || event.kind != transcript->kind) {
        end_part(transcript);
        json_begin_array(&transcript->writer, NULL);
        json_put_string(&transcript->writer, NULL, kinds[event.kind]);
        json_begin_string(&transcript->writer, NULL);
    }
    json_continue_string(&transcript->writer, event.text);
    transcript->is_open = true;
    transcript->kind = event.kind;
    transcript->bytes += event.text.length;
}

static void drain(ReplyParser *parser, Transcript *transcript, ReplyStatus expected) {
    ReplyEvent event;
    ReplyStatus status;

    while ((status = reply_parser_next(parser, &event)) == REPLY_EVENT) record(transcript, event);
    CHECK(status == expected);
}

/* The first piece has `first` bytes, and each other from 1 to `others_max`, or all that is left. */
static Transcript parse(ReplyParser *parser, Text output, size_t first, size_t others_max,
                        unsigned *seed, char *storage) {
    Transcript transcript = {.text = buffer_over(storage, TRANSCRIPT_BYTES)};
    transcript.writer.out = &transcript.text;
    json_begin_array(&transcript.writer, NULL);
    reply_parser_reset(parser);

    for (size_t count = first; output.length > 0;) {
        count = min_size(count, output.length);
        reply_parser_push(parser, (Text){output.data, count});
        drain(parser, &transcript, REPLY_HUNGRY);

        output = text_after(output, count);
        count = others_max ? 1 + (size_t)rand_r(seed) % others_max : output.length;
    }

    transcript.early_bytes = transcript.bytes;
    reply_parser_finish(parser);
    drain(parser, &transcript, REPLY_END);

    end_part(&transcript);
    json_end_array(&transcript.writer);
    CHECK(!transcript.text.overflowed);
    return transcript;
}

static void compare_splits(ReplyParser *parser, Text output, unsigned seed, Text expected,
                           json_t *answer) {
    static char storage[TRANSCRIPT_BYTES];
    size_t cuts = output.length <= EVERY_SPLIT_BYTES_MAX ? output.length : 0;
    int differing = 0;

    for (size_t i = 0; i < cuts + RANDOM_SPLITS; i++) {
        Transcript split = i < cuts ? parse(parser, output, i, 0, &seed, storage)
                                    : parse(parser, output, 1, 1 + i - cuts, &seed, storage);
        differing += !text_equals(buffer_text(&split.text), expected);
    }
    json_object_set_new(answer, "splits", json_integer((json_int_t)cuts + RANDOM_SPLITS));
    json_object_set_new(answer, "differing_splits", json_integer(differing));
}

static json_t *describe_syntax(ReplySyntax syntax) {
    return json_pack("{ss ss ss ss ss ss ss ss ss}", "reasoning_open", syntax.reasoning_open,
                     "reasoning_close", syntax.reasoning_close, "answer_open", syntax.answer_open,
                     "calls_open", syntax.calls_open, "call_open", syntax.call_open, "call_middle",
                     syntax.call_middle, "call_close", syntax.call_close, "call_separator",
                     syntax.call_separator, "calls_close", syntax.calls_close);
}

static json_t *keep_markers(ReplyFormat format, const json_t *special_tokens) {
    json_t *markers = json_array();
    size_t i;
    json_t *token;

    json_array_foreach (special_tokens, i, token)
        if (reply_is_marker(format, json_text(token))) json_array_append(markers, token);
    return markers;
}

static json_t *answer_request(const json_t *request) {
    static char storage[TRANSCRIPT_BYTES];
    Error err;
    ReplySpec spec = {.tools = json_member(request, "tools"), .max_tokens = 1000};
    spec.format = reply_format_of_template(json_text(json_member(request, "template")));
    spec.start = reply_start_after(spec.format, json_text(json_member(request, "prompt")));
    CHECK(json_read_u32(request, "max_tokens", 0, UINT32_MAX, &spec.max_tokens, &err));

    Arena plan = {0};
    Arena memory;
    reply_parser_layout(&plan, &spec);
    CHECK(arena_reserve(&memory, plan.used, &err));
    ReplyParser *parser = reply_parser_layout(&memory, &spec);

    Text output = json_text(json_member(request, "output"));
    Transcript whole = parse(parser, output, output.length, 0, NULL, storage);
    json_t *answer =
        json_pack("{so sI so so sI}", "parts", json_parse(buffer_text(&whole.text), NULL, &err),
                  "early_bytes", (json_int_t)whole.early_bytes, "syntax",
                  describe_syntax(reply_syntax(spec.format)), "markers",
                  keep_markers(spec.format, json_member(request, "special_tokens")), "memory_bytes",
                  (json_int_t)plan.used);

    const json_t *seed = json_member(request, "seed");
    if (seed)
        compare_splits(parser, output, (unsigned)json_integer_value(seed), buffer_text(&whole.text),
                       answer);

    arena_release(&memory);
    return answer;
}

int main(void) {
    char *line = NULL;
    size_t capacity = 0;

    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        Error err;
        json_t *request = json_parse((Text){line, (size_t)length}, NULL, &err);
        CHECK(request);

        json_t *answer = answer_request(request);
        CHECK(json_dumpf(answer, stdout, JSON_COMPACT) == 0);
        putchar('\n');
        fflush(stdout);

        json_decref(answer);
        json_decref(request);
    }
    free(line);
    return 0;
}
