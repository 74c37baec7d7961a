#include "checkpoint/hub/name.h"

#include <ctype.h>
#include <stdio.h>

#include "checkpoint/source.h"

static bool is_mark(char c) {
    return c == '-' || c == '.';
}

/* The length of the word that `text` starts with, or 0 if it breaks the Hub's rules. */
static size_t word_length(const char *text) {
    size_t length = 0;
    for (; isalnum((unsigned char)text[length]) || text[length] == '_' || is_mark(text[length]);
         length++)
        if (is_mark(text[length]) && text[length + 1] == text[length]) return 0;

    if (length == 0 || length > HUB_WORD_MAX) return 0;
    return is_mark(text[0]) || is_mark(text[length - 1]) ? 0 : length;
}

bool hub_name_matches(const char *text) {
    size_t owner_length = word_length(text);
    if (owner_length == 0 || text[owner_length] != '/') return false;

    const char *model = text + owner_length + 1;
    size_t length = word_length(model);
    return length > 0 && (model[length] == '\0' || model[length] == '@' || model[length] == ':');
}

/* What follows `mark`, up to `other` or the end. */
static bool copy_marked(const char *text, char mark, const char *other, char *out, size_t size) {
    const char *start = strchr(text, mark);
    if (!start) return true;

    size_t length = strcspn(start + 1, other);
    snprintf(out, size, "%.*s", (int)length, start + 1);
    return length < size && source_name_is_safe(out);
}

bool hub_name_parse(const char *text, HubName *name, Error *err) {
    CHECK(hub_name_matches(text));

    const char *model = strchr(text, '/') + 1;
    const char *rest = model + word_length(model);
    *name = (HubName){.revision = "main"};

    if (!copy_marked(rest, ':', "@", name->tag, sizeof name->tag))
        return fail(err, "'%.300s' is not a tag; put one such as Q4_K_M after the ':'", name->tag);
    if (!copy_marked(rest, '@', ":", name->revision, sizeof name->revision))
        return fail(err,
                    "'%.300s' is not a revision; put a branch, a tag or a commit after the '@'",
                    name->revision);

    snprintf(name->owner, sizeof name->owner, "%.*s", (int)word_length(text), text);
    snprintf(name->model, sizeof name->model, "%.*s", (int)(rest - model), model);
    return true;
}
