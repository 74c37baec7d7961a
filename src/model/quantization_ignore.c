/* The lists of modules that a quantizer left alone. */
#include "model/quantization.h"

#include <fnmatch.h>
#include <stdio.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define REGEX_MARK "re:"
#define EXPERTS_MARK ".experts."

static bool is_regex(const char *pattern) {
    return strncmp(pattern, REGEX_MARK, strlen(REGEX_MARK)) == 0;
}

/* Anchored at the start, as Python's re.match is. NULL when it is malformed. */
static pcre2_code *compile(const char *pattern) {
    int code;
    PCRE2_SIZE offset;
    return pcre2_compile((PCRE2_SPTR)pattern + strlen(REGEX_MARK), PCRE2_ZERO_TERMINATED,
                         PCRE2_ANCHORED, &code, &offset, NULL);
}

static bool regex_matches(const char *pattern, const char *module) {
    pcre2_code *regex = compile(pattern);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    bool matches =
        regex && match &&
        pcre2_match(regex, (PCRE2_SPTR)module, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL) >= 0;

    pcre2_match_data_free(match);
    pcre2_code_free(regex);
    return matches;
}

/* The module itself, or one that holds it. */
static bool glob_matches(const char *pattern, const char *module) {
    if (strncmp(pattern, module, strcspn(pattern, "*?[\\")) != 0) return false;

    char within[TENSOR_NAME_MAX + sizeof ".*"];
    snprintf(within, sizeof within, "%s.*", pattern);
    return fnmatch(pattern, module, 0) == 0 || fnmatch(within, module, 0) == 0;
}

/* Anywhere between dots: "mlp.gate" is no part of "mlp.gate_proj". */
static bool name_matches(const char *name, const char *module) {
    size_t length = strlen(name);
    if (length == 0) return false;

    for (const char *at = strstr(module, name); at; at = strstr(at + 1, name)) {
        bool starts = at == module || at[-1] == '.' || name[0] == '.';
        bool ends = at[length] == '\0' || at[length] == '.' || name[length - 1] == '.';
        if (starts && ends) return true;
    }
    return false;
}

static bool matches(const char *pattern, const char *module) {
    if (is_regex(pattern)) return regex_matches(pattern, module);
    return strchr(pattern, '*') ? glob_matches(pattern, module) : name_matches(pattern, module);
}

static bool is_listed(const Quantization *quantization, const char *module) {
    for (size_t i = 0; i < COUNT(quantization->ignored); i++) {
        const json_t *list = quantization->ignored[i];

        for (size_t k = 0; k < json_array_size(list); k++)
            if (matches(json_string_value(json_array_get(list, k)), module)) return true;
    }
    return false;
}

/* Quantizers leave routers alone, and often do not say so. */
static bool is_router(const char *module) {
    return name_matches("gate", module) || name_matches("router", module) ||
           name_matches("shared_expert_gate", module);
}

bool quantization_ignores(const Quantization *quantization, const char *module, IgnoreMemo *memo) {
    const char *mark = strstr(module, EXPERTS_MARK);
    if (!mark) return is_router(module) || is_listed(quantization, module);

    int length = (int)(mark - module) + (int)strlen(EXPERTS_MARK);
    if (strncmp(memo->experts, module, (size_t)length) != 0) {
        snprintf(memo->experts, sizeof memo->experts, "%.*s", length, module);
        memo->is_ignored = is_listed(quantization, module);
    }
    return memo->is_ignored;
}

bool quantization_check_ignored(const json_t *list, Error *err) {
    if (list && !json_is_array(list))
        return fail(err, "is %s; make it an array of module names", json_kind(list));

    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        const char *pattern = json_string_value(entry);
        if (!pattern) return fail(err, "holds %s; list only module names", json_kind(entry));
        if (!is_regex(pattern)) continue;

        pcre2_code *regex = compile(pattern);
        if (!regex) return fail(err, "'%.200s' is not a regular expression; correct it", pattern);
        pcre2_code_free(regex);
    }
    return true;
}
