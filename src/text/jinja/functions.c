/* functions.c: the global functions of Jinja and of transformers. */
#include <stdio.h>
#include <time.h>

#include "text/jinja/collection.h"
#include "text/jinja/format.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/print.h"
#include "text/jinja/unicode.h"

#define RANGE_LENGTH_MAX 100000 /* As in Jinja's sandbox. */
#define STEPS_PER_TIME_FIELD 1024

static Value function_range(const Call *call) {
    Render *render = call->render;
    bool has_start = call->args[1].kind != VALUE_ABSENT;

    int64_t start = has_start ? value_expect_integer(render, call->args[0]) : 0;
    int64_t stop = value_expect_integer(render, call->args[has_start ? 1 : 0]);
    int64_t step = value_integer_or(render, call->args[2], 1);
    if (step == 0) render_fail(render, "the step of a range cannot be zero");

    Value range = range_value(render, start, stop, step);
    if (range.length > RANGE_LENGTH_MAX)
        render_fail(render, "a range cannot have over %d items", RANGE_LENGTH_MAX);
    return range;
}

static Value function_dict(const Call *call) {
    Value positional = call->rest.positional;
    if (positional.length == 0) return call->rest.keywords;
    if (positional.length > 1) render_fail(call->render, "expected at most 1 positional argument");

    Value dict = EMPTY_DICT;
    dict_update(call->render, &dict, positional.items[0]);
    dict_update(call->render, &dict, call->rest.keywords);
    return dict;
}

static Value function_namespace(const Call *call) {
    Value given = function_dict(call);
    Value attributes = dict_with_room(call->render, given.length);
    Value namespace = value_as(VALUE_NAMESPACE, list_of(call->render, &attributes, 1));

    for (size_t i = 0; i < given.length; i++)
        namespace_put(call->render, namespace, dict_key_at(given, i), dict_value_at(given, i));
    return namespace;
}

/* `self` holds what to return this time, and then the separator. */
static Value call_joiner(const Call *call) {
    Value *state = call->self.items;
    Value result = value_hold(call->render, state[0]);

    value_store(call->render, &state[0], state[1]);
    call->render->changes++;
    return result;
}

static Value function_joiner(const Call *call) {
    static const Builtin joiner = {"joiner", .run = call_joiner};
    Value separator = value_or(call->args[0], literal_value(", "));

    return method_value(call->render, pair_value(call->render, literal_value(""), separator),
                        &joiner);
}

static Value function_raise_exception(const Call *call) {
    Text message = value_text(value_to_string(call->render, call->args[0]));
    int shown = (int)min_size(message.length, sizeof call->render->err->message);

    render_fail_as(call->render, ERROR_USAGE, "the chat template refused the conversation: %.*s",
                   shown, message.data);
}

/* After the percent sign. */
static void output_time_field(Render *render, Text *rest, const struct tm *date, long nanoseconds) {
    char flag = format_take(rest, "-_0^");
    char letter = format_take(rest, "aAbBcCdDefFgGhHIjklmMnpPrRStTuUVwWxXyYzZ%");
    if (!letter)
        render_fail(render, "the time format '%%%.*s' is not supported",
                    rest->length > 0 ? (int)utf8_decode(*rest).length : 0, rest->data);

    char format[] = {'%', letter, '\0', '\0'};
    if (flag) memcpy(format + 1, (char[]){flag, letter}, 2);

    /* Python's datetime.now() has microseconds, and no zone. */
    char text[64];
    if (letter == 'f')
        snprintf(text, sizeof text, "%06ld", nanoseconds / 1000);
    else if (letter == 'z' || letter == 'Z' || strftime(text, sizeof text, format, date) == 0)
        text[0] = '\0';

    render_spend(render, STEPS_PER_TIME_FIELD);
    output_string(render, text);
}

static Value function_strftime_now(const Call *call) {
    Render *render = call->render;
    Text rest = value_expect_string(render, call->args[0]);
    render_spend(render, STEPS_PER_TIME_FIELD + rest.length);

    struct timespec now;
    struct tm date;
    CHECK(clock_gettime(CLOCK_REALTIME, &now) == 0 && localtime_r(&now.tv_sec, &date));

    size_t mark = output_mark(render);
    while (rest.length > 0) {
        uint32_t code = unicode_take_first(&rest);
        if (code == '%')
            output_time_field(render, &rest, &date, now.tv_nsec);
        else
            output_character(render, code);
    }
    return output_take(render, mark);
}

static const Builtin FUNCTIONS[] = {
    {"range", function_range, .parameters = {UNNAMED, UNNAMED, UNNAMED}, .required = 1},
    {"dict", function_dict, .variadic = true},
    {"namespace", function_namespace, .variadic = true},
    {"joiner", function_joiner, .parameters = {"sep"}},
    {"raise_exception", function_raise_exception, .parameters = {"message"}, .required = 1},
    {"strftime_now", function_strftime_now, .parameters = {"format"}, .required = 1},
    {.name = "cycler"},
    {.name = "lipsum"},
};

const BuiltinTable JINJA_FUNCTIONS = {FUNCTIONS, COUNT(FUNCTIONS)};
