/* The reply around the JSON: reasoning, markers, and the names of tools. */
#include "text/grammar/grammar.h"

#include "text/grammar/schema.h"

#define NAME_SHOWN_MAX 64

static Text literal_of(const char *text) {
    return text_of(text ? text : "");
}

static uint32_t pair(Builder *builder, uint32_t first, uint32_t then) {
    return builder_add(builder, (Node){.kind = KIND_PAIR, .first = first, .then = then});
}

static uint32_t either(Builder *builder, uint32_t a, uint32_t b) {
    return builder_add(builder, builder_any_of(builder, (uint32_t[]){a, b}, 2));
}

static uint32_t blanks_before(Builder *builder, uint32_t then) {
    return pair(builder, builder_add(builder, (Node){.kind = KIND_BLANKS}), then);
}

static uint32_t marker_before(Builder *builder, const char *marker, uint32_t then) {
    if (literal_of(marker).length == 0) return then;

    Node node = {.kind = KIND_MARKERS};
    Literal *literal = builder_list(builder, 1, sizeof *literal, &node.literals);
    if (literal) *literal = (Literal){builder_text(builder, text_of(marker)), then};
    return builder_add(builder, node);
}

static uint32_t text_until(Builder *builder, const char *marker, uint32_t then, bool may_end) {
    UntilRule rule = {builder_text(builder, text_of(marker)), then, may_end};
    return builder_add(builder, (Node){.kind = KIND_UNTIL, .until = rule});
}

static uint32_t no_arguments(Builder *builder) {
    return builder_add(builder, (Node){.kind = KIND_OBJECT});
}

/* A tool that is not strict is never refused: at worst, its arguments are any object. */
static uint32_t arguments(Builder *builder, const GrammarTool *tool) {
    if (builder->failed) return NODE_NEVER;
    if (!tool->parameters) return no_arguments(builder);

    Builder before = *builder;
    uint32_t node = schema_compile(builder, tool->parameters, TYPE_OBJECT, tool->strict);
    if (!builder->failed) return node;

    if (tool->strict) {
        error_prefix(builder->err, "the parameters of tool \"%.*s\"",
                     (int)min_size(tool->name.length, NAME_SHOWN_MAX), tool->name.data);
        return NODE_NEVER;
    }

    builder->grammar = before.grammar;
    builder->failed = false;
    return NO_NODE;
}

static uint32_t named_arguments(Builder *builder, const GrammarSpec *spec) {
    uint32_t any_object = schema_compile(builder, NULL, TYPE_OBJECT, false);

    Node node = {.kind = KIND_MARKERS};
    Literal *names = builder_list(builder, spec->tool_count, sizeof *names, &node.literals);

    for (uint32_t i = 0; names && i < spec->tool_count; i++) {
        bool is_free = spec->is_free_until_call && !spec->tools[i].strict;
        uint32_t object = is_free ? NO_NODE : arguments(builder, &spec->tools[i]);
        uint32_t then = marker_before(builder, spec->syntax.call_middle,
                                      object == NO_NODE ? any_object : object);
        names[i] = (Literal){builder_text(builder, spec->tools[i].name), then};
    }

    builder_sort(builder, node.literals);
    return builder_add(builder, node);
}

/* What is left of the first call's opening once the model has written the sign by itself. */
static uint32_t opening_after_sign(Builder *builder, const ReplySyntax *syntax, uint32_t named) {
    const char *in_call = strstr(syntax->call_open, syntax->call_sign);
    if (in_call) return marker_before(builder, in_call + strlen(syntax->call_sign), named);

    const char *in_list = strstr(syntax->calls_open, syntax->call_sign);
    return marker_before(builder, in_list ? in_list + strlen(syntax->call_sign) : "",
                         marker_before(builder, syntax->call_open, named));
}

static uint32_t calls(Builder *builder, const GrammarSpec *spec) {
    const ReplySyntax *syntax = &spec->syntax;
    uint32_t after_call = builder_add(builder, (Node){0});

    uint32_t closing = marker_before(builder, syntax->call_close, after_call);
    uint32_t named = pair(builder, named_arguments(builder, spec), closing);
    uint32_t call = marker_before(builder, syntax->call_open, named);

    uint32_t options[2] = {marker_before(builder, syntax->calls_close, NODE_END), NODE_NEVER};
    if (spec->parallel_calls && syntax->has_parallel_calls)
        options[1] = marker_before(builder, syntax->call_separator, call);

    builder_set(builder, after_call, builder_any_of(builder, options, COUNT(options)));
    if (!spec->is_free_until_call) return marker_before(builder, syntax->calls_open, call);

    return text_until(builder, syntax->call_sign, opening_after_sign(builder, syntax, named), true);
}

static uint32_t answer(Builder *builder, const GrammarSpec *spec) {
    uint32_t value =
        schema_compile(builder, spec->schema, spec->schema ? TYPES_ALL : TYPE_OBJECT, true);
    return marker_before(builder, spec->syntax.answer_open, value);
}

static uint32_t reasoning_before(Builder *builder, const GrammarSpec *spec, uint32_t body) {
    const char *close = spec->syntax.reasoning_close;
    if (literal_of(close).length == 0 || spec->start >= REPLY_PAST_REASONING)
        return blanks_before(builder, body);

    uint32_t reasoned = text_until(builder, close, blanks_before(builder, body), false);
    if (spec->start == REPLY_IN_REASONING) return reasoned;

    uint32_t opened = marker_before(builder, spec->syntax.reasoning_open, reasoned);
    return blanks_before(builder, either(builder, opened, body));
}

const Grammar *grammar_compile(const GrammarSpec *spec, Arena *workspace, Error *err) {
    CHECK(spec->answers || spec->tool_count > 0);

    Builder builder;
    if (!builder_open(&builder, workspace, err)) return NULL;

    uint32_t answered = spec->answers ? answer(&builder, spec) : NODE_NEVER;
    uint32_t called = spec->tool_count > 0 ? calls(&builder, spec) : NODE_NEVER;
    builder.grammar.root = reasoning_before(&builder, spec, either(&builder, answered, called));

    Grammar *grammar = builder_scratch(&builder, 1, sizeof *grammar);
    if (grammar) *grammar = builder.grammar;
    return grammar;
}
