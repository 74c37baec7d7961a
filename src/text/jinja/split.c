#include "text/jinja/builtin.h"
#include "text/jinja/collection.h"
#include "text/jinja/operator.h"
#include "text/jinja/strings.h"

/* Takes `length` bytes from one side of `rest`. */
static Text take_from(Text *rest, Side side, size_t length) {
    rest->length -= length;
    if (side == SIDE_RIGHT) return (Text){rest->data + rest->length, length};

    rest->data += length;
    return (Text){rest->data - length, length};
}

/* Takes a piece and the separator beyond it. False, with `rest` as it was, when there is none. */
static bool take_piece(Render *render, Text *rest, Text separator, Side side, Text *piece) {
    if (separator.length == 0) render_fail(render, "empty separator");

    size_t at = string_search(render, *rest, separator, side);
    if (at == NOT_FOUND) return false;

    *piece = take_from(rest, side, side == SIDE_LEFT ? at : rest->length - at - separator.length);
    take_from(rest, side, separator.length);
    return true;
}

static Text take_word(Render *render, Text *rest, Side side) {
    size_t length = 0;

    for (Text probe = *rest; probe.length > 0; length = rest->length - probe.length) {
        render_spend(render, 1);
        uint32_t code = side == SIDE_LEFT ? unicode_take_first(&probe) : unicode_take_last(&probe);
        if (unicode_is_space(code)) break;
    }
    return take_from(rest, side, length);
}

static Value split_at_spaces(Render *render, Value string, int64_t limit, Side side) {
    Value pieces = EMPTY_LIST;

    while (true) {
        string = string_strip(render, string, ABSENT, side);
        if (string.length == 0) return pieces;

        Text rest = value_text(string);
        Text word = pieces.length == limit ? take_from(&rest, side, rest.length)
                                           : take_word(render, &rest, side);
        list_append(render, &pieces, string_part(string, word));
        string = string_part(string, rest);
    }
}

static Value split_at(Render *render, Value string, Text separator, int64_t limit, Side side) {
    Value pieces = EMPTY_LIST;
    Text rest = value_text(string);
    if (separator.length == 0) render_fail(render, "empty separator");

    for (Text piece; pieces.length != limit && take_piece(render, &rest, separator, side, &piece);)
        list_append(render, &pieces, string_part(string, piece));

    list_append(render, &pieces, string_part(string, rest));
    return pieces;
}

Value method_split(const Call *call) {
    Render *render = call->render;
    Side side = call->variant;
    int64_t limit = value_integer_or(render, call->args[1], -1);

    Value pieces =
        value_is_given(call->args[0])
            ? split_at(render, call->self, value_expect_string(render, call->args[0]), limit, side)
            : split_at_spaces(render, call->self, limit, side);

    return side == SIDE_LEFT ? pieces : value_slice(render, pieces, NONE, NONE, int_value(-1));
}

Value method_partition(const Call *call) {
    Render *render = call->render;
    Side side = call->variant;
    Text separator = value_expect_string(render, call->args[0]);

    Text rest = value_text(call->self);
    Text piece;
    bool found = take_piece(render, &rest, separator, side, &piece);
    if (!found) piece = take_from(&rest, side, rest.length);

    Text before = side == SIDE_LEFT ? piece : rest;
    Value parts[] = {
        string_part(call->self, before),
        string_part(call->self, (Text){before.data + before.length, found ? separator.length : 0}),
        string_part(call->self, side == SIDE_LEFT ? rest : piece),
    };
    if (found && call->self.trait != TRAIT_SAFE) parts[1] = call->args[0];

    return value_as(VALUE_TUPLE, list_of(render, parts, COUNT(parts)));
}

Value method_splitlines(const Call *call) {
    bool keeps_ends = value_integer_or(call->render, call->args[0], 0) != 0;
    Value lines = EMPTY_LIST;

    for (Text rest = value_text(call->self); rest.length > 0;) {
        Text line = string_take_line(call->render, &rest, keeps_ends);
        list_append(call->render, &lines, string_part(call->self, line));
    }
    return lines;
}
