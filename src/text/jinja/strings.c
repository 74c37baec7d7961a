#include "text/jinja/strings.h"

#include "text/jinja/print.h"
#include "text/jinja/render.h"

static void append_in_place(Render *render, Value *string, Value tail) {
    render_spend_copy(render, tail.length);

    memcpy(block_end(string->owner), tail.bytes, tail.length);
    string->owner->used += tail.length;
    string->length += tail.length;
}

Value string_concatenate(Render *render, Value left, Value right) {
    if (right.length == 0) return value_as(VALUE_STRING, left);
    if (left.length == 0) return value_as(VALUE_STRING, right);

    Value joined = value_as(VALUE_STRING, left);
    if (!block_can_extend(left.owner, left.bytes + left.length, right.length)) {
        joined.owner = block_new(render, (size_t)left.length + right.length, false);
        joined.bytes = block_end(joined.owner);
        joined.length = 0;
        append_in_place(render, &joined, left);
    }

    append_in_place(render, &joined, right);
    return joined;
}

static bool starts_character(char byte) {
    return ((uint8_t)byte & 0xC0) != 0x80;
}

size_t string_offset(Render *render, Text text, int64_t index) {
    if (index >= (int64_t)text.length) return text.length;

    if (index < 0) {
        size_t offset = text.length;
        while (offset > 0 && index < 0) index += starts_character(text.data[--offset]);

        render_spend_scan(render, text.length - offset);
        return offset;
    }

    size_t offset = 0;
    for (; offset < text.length; offset++)
        if (starts_character(text.data[offset]) && index-- == 0) break;

    render_spend_scan(render, offset);
    return offset;
}

static size_t search_backwards(Render *render, Text text, Text needle) {
    if (needle.length == 0) return text.length;

    for (size_t after = text.length - needle.length + 1; after > 0; after--) {
        render_spend(render, 1);
        if (text.data[after - 1] != needle.data[0]) continue;

        render_spend_copy(render, needle.length);
        if (memcmp(text.data + after - 1, needle.data, needle.length) == 0) return after - 1;
    }
    return NOT_FOUND;
}

size_t string_search(Render *render, Text text, Text needle, Side side) {
    if (needle.length > text.length) return NOT_FOUND;
    if (side == SIDE_RIGHT) return search_backwards(render, text, needle);
    if (needle.length == 0) return 0;

    const char *found = memmem(text.data, text.length, needle.data, needle.length);
    size_t offset = found ? (size_t)(found - text.data) : NOT_FOUND;

    /* At worst, memmem compares a short needle in full at every byte. */
    size_t passed = min_size(offset, text.length) + needle.length;
    render_spend(render, 4 + (needle.length < 32 ? passed : 2 * passed));
    return offset;
}

static bool is_stripped(Render *render, uint32_t code, Value characters) {
    render_spend(render, 2);
    if (!value_is_given(characters)) return unicode_is_space(code);

    char bytes[UTF8_BYTES_MAX];
    Text character = {bytes, utf8_encode(code, bytes)};
    return string_search(render, value_text(characters), character, SIDE_LEFT) != NOT_FOUND;
}

Value string_strip(Render *render, Value string, Value characters, Side side) {
    if (value_is_given(characters)) value_expect_string(render, characters);
    Text text = value_text(string);

    for (Text rest = text; (side & SIDE_LEFT) && rest.length > 0; text = rest)
        if (!is_stripped(render, unicode_take_first(&rest), characters)) break;

    for (Text rest = text; (side & SIDE_RIGHT) && rest.length > 0; text = rest)
        if (!is_stripped(render, unicode_take_last(&rest), characters)) break;

    return string_part(string, text);
}

Value string_replace(Render *render, Text text, Text old, Text new, int64_t limit) {
    size_t mark = output_mark(render);

    for (int64_t done = 0; done != limit; done++) {
        size_t offset = string_search(render, text, old, SIDE_LEFT);
        if (offset == NOT_FOUND) break;

        /* The empty string is found once between each two characters. */
        if (old.length == 0 && done > 0) {
            if (text.length == 0) break;
            offset = utf8_decode(text).length;
        }

        render_spend(render, 2);
        output_text(render, (Text){text.data, offset});
        output_text(render, new);
        text = text_after(text, offset + old.length);
    }

    output_text(render, text);
    return output_take(render, mark);
}

Text string_take_line(Render *render, Text *rest, bool keep_end) {
    Text whole = *rest;
    size_t length = 0;

    while (rest->length > 0) {
        render_spend(render, 1);
        uint32_t code = unicode_take_first(rest);

        if (code == '\r' && text_starts_with(*rest, text_of("\n"))) unicode_take_first(rest);
        if (unicode_is_line_break(code)) break;
        length = whole.length - rest->length;
    }
    return (Text){whole.data, keep_end ? whole.length - rest->length : length};
}

Value string_pad(Render *render, Value string, int64_t width, Text fill, Side side) {
    size_t length = value_length(render, string);
    if (width <= (int64_t)length) return string;

    size_t padding = (size_t)width - length;
    size_t before = side == SIDE_LEFT ? padding : 0;
    if (side == SIDE_BOTH) before = padding / 2 + (padding & (size_t)width & 1); /* As Python. */

    size_t mark = output_mark(render);
    output_repeat(render, fill, before);
    output_text(render, value_text(string));
    output_repeat(render, fill, padding - before);

    Value padded = output_take(render, mark);
    padded.trait = string.trait;
    return padded;
}

static const char *html_entity(char c) {
    switch (c) {
    case '&': return "&amp;";
    case '<': return "&lt;";
    case '>': return "&gt;";
    case '"': return "&#34;";
    case '\'': return "&#39;";
    default: return NULL;
    }
}

Value string_escape(Render *render, Value value) {
    Value string = value_to_string(render, value);
    if (string.trait == TRAIT_SAFE) return string;

    size_t mark = output_mark(render);
    for (size_t i = 0; i < string.length; i++) {
        const char *entity = html_entity(string.bytes[i]);
        output_text(render, entity ? text_of(entity) : (Text){string.bytes + i, 1});
    }

    Value escaped = output_take(render, mark);
    escaped.trait = TRAIT_SAFE;
    return escaped;
}

void string_expect_plain(Render *render, Value string, const char *operation) {
    if (string.trait == TRAIT_SAFE)
        render_fail(render, "'%s' is not supported on a string marked safe", operation);
}
