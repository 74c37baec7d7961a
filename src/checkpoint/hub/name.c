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

bool hub_name_parse(const char *text, HubName *name, Error *err) {
    CHECK(hub_name_matches(text));

    const char *model = strchr(text, '/') + 1;
    const char *rest = model + word_length(model);
    if (*rest == ':')
        return fail(err,
                    "'%.300s' picks a GGUF file, which this version cannot read; use the "
                    "model's safetensors release, and '@' for a revision",
                    text);

    const char *revision = *rest == '@' ? rest + 1 : "main";
    if (strlen(revision) >= sizeof name->revision || !source_name_is_safe(revision))
        return fail(err,
                    "'%.300s' is not a revision; put a branch, a tag or a commit after the '@'",
                    revision);

    snprintf(name->owner, sizeof name->owner, "%.*s", (int)word_length(text), text);
    snprintf(name->model, sizeof name->model, "%.*s", (int)(rest - model), model);
    snprintf(name->revision, sizeof name->revision, "%s", revision);
    return true;
}
