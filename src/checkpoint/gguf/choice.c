#include "checkpoint/gguf/choice.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/buffer.h"

#define ENDING ".gguf"

/* A 9 stands for any digit. */
#define PART_PATTERN "-99999-of-99999"
#define PART_DIGITS 5
#define PARTS_MAX 4096

/* A file's name, taken apart: "org-model-Q8_0" "-00002-of-00003" ".gguf". */
typedef struct FileName {
    Text stem;
    unsigned long part_count; /* 0 for a file that is not split. */
    const char *ending;
} FileName;

bool gguf_has_ending(const char *name) {
    return strcasecmp(name + sub_sat(strlen(name), strlen(ENDING)), ENDING) == 0;
}

static FileName take_apart(const char *name) {
    size_t length = strlen(name) - (gguf_has_ending(name) ? strlen(ENDING) : 0);
    FileName whole = {{name, length}, .ending = name + length};
    if (length < strlen(PART_PATTERN)) return whole;

    const char *mark = whole.ending - strlen(PART_PATTERN);
    for (size_t i = 0; i < strlen(PART_PATTERN); i++) {
        bool is_digit = mark[i] >= '0' && mark[i] <= '9';
        if (PART_PATTERN[i] == '9' ? !is_digit : mark[i] != PART_PATTERN[i]) return whole;
    }

    whole.stem.length = (size_t)(mark - name);
    whole.part_count = strtoul(whole.ending - PART_DIGITS, NULL, 10);
    return whole;
}

static bool add_parts(const char *name, NameList *files, Error *err) {
    FileName file = take_apart(name);
    if (file.part_count == 0 || file.part_count > PARTS_MAX) return name_list_add(files, name, err);

    for (unsigned long part = 1; part <= file.part_count; part++) {
        Path path;
        if (!path_format(&path, err, "%.*s-%05lu-of-%05lu%s", (int)file.stem.length, name, part,
                         file.part_count, file.ending) ||
            !name_list_add(files, path.text, err))
            return false;
    }
    return true;
}

/* Releases keep vision towers, speculation heads and calibration data beside their models. */
static bool is_model(const char *name) {
    const char *slash = strrchr(name, '/');
    const char *base = slash ? slash + 1 : name;

    return gguf_has_ending(name) && !strcasestr(base, "mmproj") &&
           strncasecmp(base, "mtp-", strlen("mtp-")) != 0 &&
           strncasecmp(base, "imatrix", strlen("imatrix")) != 0 &&
           !strcasestr(base, "imatrix" ENDING);
}

/* One file of each model. */
static bool list_models(Source *source, NameList *models, Error *err) {
    NameList listing = {0};
    bool done = source->ops->list(source, &listing, err);
    name_list_sort(&listing);

    Text last = text_of("");
    for (size_t i = 0; done && i < listing.count; i++) {
        FileName file = take_apart(listing.names[i]);
        if (!is_model(listing.names[i]) || text_equals(file.stem, last)) continue;

        last = file.stem;
        done = name_list_add(models, listing.names[i], err);
    }

    name_list_free(&listing);
    return done;
}

typedef enum Match {
    MATCH_NONE,
    MATCH_INSIDE,
    MATCH_END,
    MATCH_WHOLE,
} Match;

/* A tag is whole words of the name, so "Q4_K" is not in "Q4_K_M", nor "F16" in "BF16". */
static Match match(const char *name, Text tag) {
    Text stem = take_apart(name).stem;
    Match best = tag.length == 0 ? MATCH_INSIDE : MATCH_NONE;

    for (size_t at = 0; tag.length > 0 && at + tag.length <= stem.length; at++) {
        size_t end = at + tag.length;
        if (strncasecmp(name + at, tag.data, tag.length) != 0) continue;
        if (at > 0 && !strchr("-._/", name[at - 1])) continue;

        if (end == stem.length) return at == 0 ? MATCH_WHOLE : MATCH_END;
        if (strchr("-./", name[end])) best = MATCH_INSIDE;
    }
    return best;
}

/* The first model that matches best, and how many match as well. */
typedef struct Best {
    const char *name;
    Match match;
    size_t count;
} Best;

static Best find_best(const NameList *models, Text tag) {
    Best best = {0};

    for (size_t i = 0; i < models->count; i++) {
        Match found = match(models->names[i], tag);
        if (found > best.match) best = (Best){models->names[i], found, 0};
        if (found > MATCH_NONE && found == best.match) best.count++;
    }
    return best;
}

/* The fewest last words of a model's name that choose it. */
static Text shortest_tag(const NameList *models, const char *name) {
    Text stem = take_apart(name).stem;

    for (size_t at = stem.length; at > 1; at--) {
        if (at == stem.length || !strchr("-./", name[at - 1])) continue;

        Best best = find_best(models, text_after(stem, at));
        if (best.count == 1 && best.name == name) return text_after(stem, at);
    }
    return stem;
}

static bool refuse(const Source *source, const NameList *models, const char *tag, Best best,
                   Error *err) {
    const char *label = source->label.text;
    if (models->count == 0)
        return fail(err,
                    "%s: no GGUF model is listed there; check the name, or put a file's whole "
                    "name after the ':'",
                    label);

    char storage[640];
    Buffer tags = buffer_over(storage, sizeof storage);

    for (size_t i = 0; i < models->count && !tags.overflowed; i++) {
        if (match(models->names[i], text_of(tag)) != best.match) continue;

        Text own = shortest_tag(models, models->names[i]);
        buffer_format(&tags, "%s%.*s", tags.length > 0 ? ", " : "", (int)own.length, own.data);
    }

    if (!*tag)
        return fail(err, "%s has %zu GGUF models; add ':' and one of these to its name: %s", label,
                    models->count, tags.data);
    return fail(err, "%s: %s GGUF model is tagged '%s'; put one of these after the ':': %s", label,
                best.count > 1 ? "more than one" : "no", tag, tags.data);
}

bool gguf_choose(Source *source, const GgufChoice *choice, NameList *files, Error *err) {
    if (choice->is_file) return add_parts(choice->text, files, err);

    NameList models = {0};
    bool done = list_models(source, &models, err);
    Best best = find_best(&models, text_of(choice->text));

    if (done)
        done = best.count == 1 ? add_parts(best.name, files, err)
                               : refuse(source, &models, choice->text, best, err);

    name_list_free(&models);
    return done;
}
