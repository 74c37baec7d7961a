/* case.c: upper, lower and title case. */
#include "text/jinja/render.h"
#include "text/jinja/strings.h"

#define CAPITAL_SIGMA 0x3A3
#define FINAL_SIGMA 0x3C2

#define STEPS_PER_CHARACTER 4

static bool next_is_cased(Render *render, Text text, uint32_t (*take)(Text *text)) {
    while (text.length > 0) {
        render_spend(render, STEPS_PER_CHARACTER);

        uint32_t code = take(&text);
        if (!unicode_is_case_ignorable(code)) return unicode_case_of(code) != CASE_NONE;
    }
    return false;
}

static bool ends_word(Render *render, Text before, Text after) {
    return next_is_cased(render, before, unicode_take_last) &&
           !next_is_cased(render, after, unicode_take_first);
}

/* CASE_NONE leaves the character as it is. */
static LetterCase wanted_case(CaseStyle style, Text before, uint32_t code) {
    if (style == STYLE_LOWER) return CASE_LOWER;
    if (style == STYLE_UPPER) return CASE_UPPER;

    if (style == STYLE_SWAP) {
        LetterCase present = unicode_case_of(code);
        return present == CASE_LOWER ? CASE_UPPER : present == CASE_UPPER ? CASE_LOWER : CASE_NONE;
    }

    if (before.length == 0) return CASE_TITLE;
    if (style == STYLE_CAPITALIZE) return CASE_LOWER;
    return unicode_case_of(unicode_take_last(&before)) == CASE_NONE ? CASE_TITLE : CASE_LOWER;
}

void output_in_case(Render *render, Text text, CaseStyle style) {
    render_spend(render, STEPS_PER_CHARACTER * text.length);

    for (Text rest = text; rest.length > 0;) {
        Text before = {text.data, text.length - rest.length};
        uint32_t code = unicode_take_first(&rest);
        LetterCase wanted = wanted_case(style, before, code);

        if (wanted == CASE_NONE) {
            output_character(render, code);
        } else if (code == CAPITAL_SIGMA && wanted == CASE_LOWER &&
                   ends_word(render, before, rest)) {
            output_character(render, FINAL_SIGMA);
        } else {
            CaseMapping mapping = unicode_to_case(code, wanted);
            for (size_t i = 0; i < mapping.count; i++)
                output_character(render, (uint32_t)mapping.codes[i]);
        }
    }
}

Value string_in_case(Render *render, Value string, CaseStyle style) {
    size_t mark = output_mark(render);
    output_in_case(render, value_text(string), style);

    Value changed = output_take(render, mark);
    changed.trait = string.trait;
    return changed;
}

static bool suits_style(CaseStyle style, LetterCase previous, LetterCase present) {
    if (style == STYLE_TITLE) return (present == CASE_LOWER) == (previous != CASE_NONE);
    return present == (style == STYLE_LOWER ? CASE_LOWER : CASE_UPPER);
}

bool string_is_in_case(Render *render, Text text, CaseStyle style) {
    bool has_cased = false;

    for (LetterCase previous = CASE_NONE; text.length > 0;) {
        render_spend(render, STEPS_PER_CHARACTER);
        LetterCase present = unicode_case_of(unicode_take_first(&text));

        if (present != CASE_NONE) {
            if (!suits_style(style, previous, present)) return false;
            has_cased = true;
        }
        previous = present;
    }
    return has_cased;
}
