#include "cli/settings.h"

#include <stdlib.h>

#define STEM_BYTES_MIN 4

/* Failing a slip of the fingers, a name cut short or spelt out: "quant", "max-model-length". */
static void consider(Suggestion *best, const char *typed, const char *name) {
    suggestion_consider(best, typed, name);

    size_t stem = min_size(strlen(typed), strlen(name));
    size_t rest = max_size(strlen(typed), strlen(name)) - stem;
    bool is_alike = stem >= STEM_BYTES_MIN && strncmp(typed, name, stem) == 0;
    if (is_alike && (stem == strlen(typed) || rest < stem) &&
        (!best->name || rest < best->distance))
        *best = (Suggestion){name, rest};
}

static const Flag *find_ours(const char *name, unsigned command_ids, Suggestion *best) {
    for (const Flag *flag = flags; flag->names[0]; flag++) {
        if (!(flag->commands & command_ids)) continue;

        for (size_t i = 0; i < COUNT(flag->names) && flag->names[i]; i++) {
            if (strcmp(name, flag->names[i]) == 0) return flag;
            if (best) consider(best, name, flag->names[i]);
        }
    }
    return NULL;
}

bool flag_find(Text typed, const Command *command, FoundFlag *found, Error *err) {
    *found = (FoundFlag){0};
    char *name = found->name;
    for (size_t i = 0; i < typed.length && i < NAME_BYTES - 1; i++)
        name[i] = (char)(typed.data[i] == '_' ? '-' : typed.data[i]);

    Suggestion best = {0};
    found->ours = find_ours(name, command->id, &best);
    if (found->ours) return true;

    if (command->id & (COMMAND_PLAN | COMMAND_SERVE)) found->foreign = foreign_flag_find(name);
    if (found->foreign) return true;

    if (find_ours(name, ~0U, NULL) || foreign_flag_find(name))
        return usage_error(err, "snug %s does not take --%s; see snug %s --help", command->name,
                           name, command->name);
    if (best.name)
        return usage_error(err, "there is no flag --%s; did you mean --%s?", name, best.name);
    return usage_error(err, "there is no flag --%s; see snug %s --help", name, command->name);
}

static bool stores_in(const Flag *flag, size_t offset, size_t bytes) {
    return flag->offset >= offset && flag->offset < offset + bytes;
}

bool flag_is_for_a_model(const Flag *flag) {
    return flag->type == FLAG_MODEL ||
           stores_in(flag, offsetof(Options, plan.each), sizeof(ModelFlags)) ||
           flag->offset == offsetof(Options, plan.memory_fraction) ||
           flag->offset == offsetof(Options, served_model_name) ||
           flag->offset == offsetof(Options, chat_template) ||
           flag->offset == offsetof(Options, api_key);
}

static bool read_count(const Flag *flag, const char *value, uint32_t *out, Error *err) {
    if (!count_parse(value, out, err)) return false;
    if (*out >= flag->low && *out <= flag->high) return true;
    return usage_error(err, "%s is out of range; give %u to %u", value, flag->low, flag->high);
}

static bool read_size(const char *value, size_t *out, Error *err) {
    return size_parse(value, out, err) &&
           (*out > 0 || usage_error(err, "%s is nothing; give a size such as 6GiB", value));
}

static bool read_real(const Flag *flag, const char *value, float *out, Error *err) {
    char *end = NULL;
    *out = strtof(value, &end);

    if (*end == '\0' && *out >= (float)flag->low && *out <= (float)flag->high) return true;
    return usage_error(err, "'%s' is not a number from %u to %u", value, flag->low, flag->high);
}

static bool check_choice(const Flag *flag, const char *value, Error *err) {
    for (const char *choice = flag->value_name; *choice;) {
        Text word = {choice, strcspn(choice, "|")};
        if (text_is(word, value)) return true;
        choice += word.length + (choice[word.length] == '|');
    }
    return usage_error(err, "'%s' is not supported by this version; give %s", value,
                       flag->value_name);
}

/* "auto" takes back what a config file gave. vLLM also writes a context that fits as -1. */
static bool is_left_to_the_plan(const Flag *flag, const char *value) {
    if (flag->offset == offsetof(Options, plan.each.sizes.max_model_len) &&
        strcmp(value, "-1") == 0)
        return true;
    return stores_in(flag, offsetof(Options, plan), sizeof(PlanFlags)) &&
           strcmp(value, "auto") == 0;
}

static bool store_value(const Flag *flag, const char *value, Options *options, Error *err) {
    void *member = (char *)options + flag->offset;

    switch (flag->type) {
    case FLAG_SWITCH: *(bool *)member = value != NULL; return true;
    case FLAG_COUNT:
        *(uint32_t *)member = 0;
        return is_left_to_the_plan(flag, value) || read_count(flag, value, member, err);
    case FLAG_SIZE:
        *(size_t *)member = 0;
        return is_left_to_the_plan(flag, value) || read_size(value, member, err);
    case FLAG_REAL: return read_real(flag, value, member, err);
    case FLAG_MACHINES: return machines_add(member, value, err);
    case FLAG_CHOICE: *(const char **)member = value; return check_choice(flag, value, err);
    case FLAG_EITHER:
        *(bool *)member = !text_is((Text){flag->value_name, strcspn(flag->value_name, "|")}, value);
        return check_choice(flag, value, err);
    case FLAG_MODEL:
    case FLAG_CONFIG: return true;
    default: *(const char **)member = value; return true;
    }
}

static bool check_values(const Settings *settings, const Flag *flag, Error *err) {
    Options trial = {0};

    for (const Setting *each = settings->items; each < settings->items + settings->count; each++)
        if (each->flag == flag && !store_value(flag, each->value, &trial, err)) return false;

    if (flag->offset == offsetof(Options, plan.memory_fraction) && trial.plan.memory_fraction == 0)
        return usage_error(err, "0 is nothing; give a share such as 0.9");
    return true;
}

bool settings_add(Settings *settings, const FoundFlag *found, const char *value, Error *err) {
    const Flag *flag = found->ours;
    const char *name = found->name;

    if (flag->type != FLAG_SWITCH && (!value || !*value))
        return usage_error(err, "--%s needs a value: --%s %s", name, name, flag->value_name);
    if (settings->count == SETTINGS_MAX)
        return usage_error(err, "there are over %d flags; give each once", SETTINGS_MAX);

    settings->items[settings->count++] = (Setting){flag, value};
    return check_values(settings, flag, err) || fail_in(err, "--%s", name);
}

const Setting *settings_find_type(const Settings *settings, FlagType type) {
    for (size_t i = settings->count; i-- > 0;)
        if (settings->items[i].flag->type == type) return &settings->items[i];
    return NULL;
}

const Setting *settings_find_member(const Settings *settings, size_t offset) {
    for (size_t i = settings->count; i-- > 0;)
        if (settings->items[i].flag->offset == offset) return &settings->items[i];
    return NULL;
}

void settings_apply(const Settings *settings, Options *options) {
    if (settings_find_type(settings, FLAG_MACHINES)) options->plan.on.spec_count = 0;

    /* The two ways to give a budget replace each other. Given together, the size counts. */
    if (settings_find_member(settings, offsetof(Options, plan.memory_fraction)))
        options->plan.memory = 0;

    Error err;
    for (const Setting *each = settings->items; each < settings->items + settings->count; each++)
        CHECK(store_value(each->flag, each->value, options, &err));

    if (settings_find_member(settings, offsetof(Options, plan.memory)))
        options->plan.memory_fraction = 0;
}
