#include "text/tokenizer/normal_form.h"

#include <utf8proc.h>

#include "base/utf8.h"
#include "text/tokenizer/unicode.h"

#define COMBINING_CLASSES 256

/* Code points in the room's scratch. */
typedef struct Codes {
    int32_t *values;
    size_t count;
    size_t capacity;
} Codes;

static uint8_t class_of(int32_t code) {
    if (unicode_is_left_alone((uint32_t)code)) return 0;
    return (uint8_t)utf8proc_get_property(code)->combining_class;
}

static bool decompose(NormalForm form, Text text, Codes *codes) {
    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (form.compatible ? UTF8PROC_COMPAT : 0);

    while (text.length > 0) {
        Utf8Char next = utf8_decode(text);
        text = text_after(text, next.length);

        int32_t *end = codes->values + codes->count;
        utf8proc_ssize_t left = (utf8proc_ssize_t)(codes->capacity - codes->count);
        if (left == 0) return false;

        utf8proc_ssize_t added = 1;
        int boundary = 0;
        *end = (int32_t)next.code;

        if (next.code >= 0x80 && !unicode_is_left_alone(next.code))
            added = utf8proc_decompose_char(*end, end, left, options, &boundary);
        if (added < 0 || added > left) return false;

        codes->count += (size_t)added;
    }
    return true;
}

/* A counting sort, as utf8proc's own takes quadratic time on a long run of marks. */
static void sort_marks(int32_t *marks, size_t count, int32_t *spare) {
    size_t places[COMBINING_CLASSES + 1] = {0};

    for (size_t i = 0; i < count; i++) places[class_of(marks[i]) + 1]++;
    for (size_t i = 1; i < COMBINING_CLASSES; i++) places[i] += places[i - 1];
    for (size_t i = 0; i < count; i++) spare[places[class_of(marks[i])]++] = marks[i];

    memcpy(marks, spare, count * sizeof *marks);
}

static bool order_marks(Codes *codes) {
    for (size_t start = 0; start < codes->count;) {
        size_t end = start;
        uint8_t previous = 0;
        bool is_ordered = true;

        for (; end < codes->count; end++) {
            uint8_t current = class_of(codes->values[end]);
            if (current == 0) break;
            if (current < previous) is_ordered = false;
            previous = current;
        }

        if (!is_ordered) {
            if (end - start > codes->capacity - codes->count) return false;
            sort_marks(codes->values + start, end - start, codes->values + codes->count);
        }
        start = end + 1;
    }
    return true;
}

/* Each stretch between characters that are left alone composes by itself. */
static void compose(Codes *codes) {
    int32_t *values = codes->values;
    size_t kept = 0;

    for (size_t start = 0; start < codes->count;) {
        size_t end = start;
        while (end < codes->count && !unicode_is_left_alone((uint32_t)values[end])) end++;

        utf8proc_ssize_t length = utf8proc_normalize_utf32(
            values + start, (utf8proc_ssize_t)(end - start), UTF8PROC_COMPOSE | UTF8PROC_STABLE);
        CHECK(length >= 0);

        memmove(values + kept, values + start, (size_t)length * sizeof *values);
        kept += (size_t)length;

        if (end < codes->count) values[kept++] = values[end];
        start = end + 1;
    }
    codes->count = kept;
}

/* UTF-8 is never the longer, so it does not overtake the codes still to be read. */
static Text encode_in_place(const Codes *codes) {
    char *text = (char *)codes->values;
    size_t length = 0;

    for (size_t i = 0; i < codes->count; i++)
        length += utf8_encode((uint32_t)codes->values[i], text + length);
    return (Text){text, length};
}

static bool is_ascii(Text text) {
    for (size_t i = 0; i < text.length; i++) {
        if ((uint8_t)text.data[i] >= 0x80) return false;
    }
    return true;
}

bool normal_form_apply(NormalForm form, Text *text, Room *room, Error *err) {
    if (is_ascii(*text)) return true;

    Codes codes = {
        .values = (int32_t *)room_scratch(room),
        .capacity = room_scratch_bytes(room) / sizeof(int32_t),
    };
    if (!decompose(form, *text, &codes) || !order_marks(&codes)) return room_is_full(err);
    if (form.composed) compose(&codes);

    Text normal = encode_in_place(&codes);
    if (text_equals(normal, *text)) return true;

    *text = (Text){room_keep(room, normal, err), normal.length};
    return text->data != NULL;
}
