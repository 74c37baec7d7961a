#include "text/tokenizer/rewrite.h"

#include <utf8proc.h>

#include "base/utf8.h"
#include "text/tokenizer/byte_level.h"
#include "text/tokenizer/unicode.h"

/* The one character whose lower case is two. */
#define CAPITAL_I_WITH_DOT 0x130
#define COMBINING_DOT_ABOVE "\xCC\x87"

static bool lowercase(Text *text, Room *room, Error *err) {
    Buffer draft = room_draft(room);

    for (Text rest = *text; rest.length > 0;) {
        Utf8Char next = utf8_decode(rest);
        rest = text_after(rest, next.length);

        char lower[UTF8_BYTES_MAX];
        size_t length = utf8_encode((uint32_t)utf8proc_tolower((int32_t)next.code), lower);

        buffer_add(&draft, (Text){lower, length});
        if (next.code == CAPITAL_I_WITH_DOT) buffer_add_string(&draft, COMBINING_DOT_ABOVE);
    }
    return room_keep_draft(room, &draft, text, err);
}

static bool replace(const Step *step, Piece *piece, Matcher *matcher, Room *room, Error *err) {
    Search search;
    if (!search_start(&search, &step->pattern, matcher, piece->text, room, err)) return false;

    Buffer draft = room_draft(room);
    Segment segment;

    while (search_next(&search, &segment)) {
        Text original = piece_slice(*piece, segment.start, segment.end).text;

        /* To tokenizers, a replacement stands where the last character of its match stood. */
        if (segment.is_match && draft.length == 0 && original.length > 0 &&
            (step->content.length == 0 || utf8_count(original) > 1))
            piece->at_start = false;

        buffer_add(&draft, segment.is_match ? step->content : original);
    }

    return search_check(&search, err) && room_keep_draft(room, &draft, &piece->text, err);
}

static bool wants_prefix(const Step *step, Piece piece) {
    if (step->kind == STEP_PREPEND) return true;
    if (step->kind == STEP_PREPEND_IF_MISSING_AT_START && !piece.at_start) return false;
    return !text_starts_with(piece.text, step->content);
}

static bool prepend(Text prefix, Text *text, Room *room, Error *err) {
    /* Texts are kept downwards, so these two end up side by side. */
    if (!room_keep(room, *text, err) || !room_keep(room, prefix, err)) return false;

    *text = (Text){room->top, prefix.length + text->length};
    return true;
}

static bool spell_bytes(Text *text, Room *room, Error *err) {
    Buffer draft = room_draft(room);
    byte_level_spell(*text, &draft);
    return room_keep_draft(room, &draft, text, err);
}

static bool run_step(const Step *step, Piece *piece, Matcher *matcher, Room *room, Error *err) {
    Text *text = &piece->text;

    switch (step->kind) {
    case STEP_NORMAL_FORM: return normal_form_apply(step->form, text, room, err);
    case STEP_LOWERCASE: return lowercase(text, room, err);
    case STEP_REPLACE: return replace(step, piece, matcher, room, err);
    case STEP_SPELL_BYTES: return spell_bytes(text, room, err);

    case STEP_PREPEND:
    case STEP_PREPEND_IF_MISSING:
    case STEP_PREPEND_IF_MISSING_AT_START:
        return !wants_prefix(step, *piece) || prepend(step->content, text, room, err);

    case STEP_STRIP_LEFT:
        *piece = piece_slice(*piece, unicode_leading_space_bytes(*text), text->length);
        break;

    case STEP_STRIP_RIGHT: text->length -= unicode_trailing_space_bytes(*text); break;
    case STEP_SPLIT: CHECK(false);
    }
    return true;
}

bool rewrite_piece(const Steps *steps, size_t *next, Piece *piece, Matcher *matcher, Room *room,
                   Error *err) {
    char *top = room->top;

    for (; *next < steps->count && steps->items[*next].kind != STEP_SPLIT; ++*next) {
        if (piece->text.length == 0) continue;
        if (!run_step(&steps->items[*next], piece, matcher, room, err)) return false;

        /* Slide the newest text up over those before it. */
        if (room->top + piece->text.length < top) {
            room->top = top - piece->text.length;
            piece->text.data = memmove(room->top, piece->text.data, piece->text.length);
        }
    }
    return true;
}
