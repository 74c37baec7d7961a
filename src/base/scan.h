/* scan.h: finding and taking words in a Text. */
#ifndef SNUG_BASE_SCAN_H
#define SNUG_BASE_SCAN_H

#include <strings.h>

#include "base/text.h"

/* Takes `count` bytes, which it must have, off the front of `rest`. */
static inline Text text_take(Text *rest, size_t count) {
    Text taken = {rest->data, count};
    *rest = text_after(*rest, count);
    return taken;
}

static inline bool text_contains(Text text, const char *part) {
    return memmem(text.data, text.length, part, strlen(part)) != NULL;
}

static inline bool text_equals_caseless(Text a, Text b) {
    return a.length == b.length && strncasecmp(a.data, b.data, a.length) == 0;
}

static inline bool text_is_caseless(Text text, const char *word) {
    return text_equals_caseless(text, text_of(word));
}

/* Whether `matches(word, item)` holds for an item of `list`, which spaces separate. */
static inline bool text_matches_listed(Text word, const char *list, bool (*matches)(Text, Text)) {
    while (*list) {
        Text item = {list, strcspn(list, " ")};
        if (matches(word, item)) return true;
        list += item.length + strspn(list + item.length, " ");
    }
    return false;
}

static inline bool text_is_listed(Text word, const char *list) {
    return text_matches_listed(word, list, text_equals);
}

#endif
