#include "cli/options.h"

#include <ctype.h>
#include <stdlib.h>

#include "cli/terminal.h"

#define NAME_BYTES 64
#define TYPO_EDITS_MAX 2

#define usage_error(err, ...) fail_as(err, ERROR_USAGE, __VA_ARGS__)

/* Levenshtein's, for strings shorter than NAME_BYTES. */
static size_t edit_distance(const char *a, const char *b) {
    size_t length = strlen(b);
    size_t row[NAME_BYTES];
    for (size_t j = 0; j <= length; j++) row[j] = j;

    for (; *a; a++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = min_size(replaced, min_size(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

typedef struct Suggestion {
    const char *name;
    size_t distance;
} Suggestion;

static void consider(Suggestion *best, const char *typed, const char *name) {
    size_t distance = edit_distance(typed, name);
    bool is_close = distance <= TYPO_EDITS_MAX && distance < strlen(name) / 2 + 1;
    if (is_close && (!best->name || distance < best->distance))
        *best = (Suggestion){name, distance};
}

static bool find_command(const char *name, Options *options, Error *err) {
    Suggestion best = {0};

    for (const Command *command = commands; command->name; command++) {
        if (strcmp(name, command->name) == 0) options->command = command;
        consider(&best, name, command->name);
    }

    if (options->command) return true;
    if (best.name)
        return usage_error(err, "there is no command '%s'; did you mean '%s'?", name, best.name);
    return usage_error(err, "there is no command '%s'; see snug --help", name);
}

static bool find_flag(const char *name, const Command *command, const Flag **found, Error *err) {
    Suggestion best = {0};

    for (const Flag *flag = flags; flag->names[0]; flag++) {
        bool applies = flag->commands & command->id;

        for (size_t i = 0; i < COUNT(flag->names) && flag->names[i]; i++) {
            if (applies && flag->type != FLAG_UNSUPPORTED) consider(&best, name, flag->names[i]);
            if (strcmp(name, flag->names[i]) != 0) continue;

            *found = flag;
            return applies || usage_error(err, "snug %s does not take --%s; see snug %s --help",
                                          command->name, name, command->name);
        }
    }

    if (best.name)
        return usage_error(err, "there is no flag --%s; did you mean --%s?", name, best.name);
    return usage_error(err, "there is no flag --%s; see snug %s --help", name, command->name);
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

static bool store_value(const Flag *flag, const char *value, Options *options, Error *err) {
    void *member = (char *)options + flag->offset;

    switch (flag->type) {
    case FLAG_COUNT: return read_count(flag, value, member, err);
    case FLAG_SIZE: return read_size(value, member, err);
    case FLAG_REAL: return read_real(flag, value, member, err);
    case FLAG_MACHINES: return machines_add(member, value, err);
    case FLAG_CHOICE: *(const char **)member = value; return check_choice(flag, value, err);
    case FLAG_EITHER:
        *(bool *)member = !text_is((Text){flag->value_name, strcspn(flag->value_name, "|")}, value);
        return check_choice(flag, value, err);
    default: *(const char **)member = value; return true;
    }
}

typedef struct Words {
    char **next;
    char **end;
} Words;

/* `word` is "--name" or "--name=value", and has been taken from `words`. */
static bool read_flag(const char *word, Words *words, Options *options, Error *err) {
    char name[NAME_BYTES] = {0};
    const char *typed = word + strspn(word, "-");
    size_t length = strcspn(typed, "=");
    for (size_t i = 0; i < length && i < NAME_BYTES - 1; i++)
        name[i] = (char)(typed[i] == '_' ? '-' : typed[i]);

    const Flag *flag = NULL;
    if (!find_flag(name, options->command, &flag, err)) return false;
    if (flag->type == FLAG_UNSUPPORTED)
        return usage_error(err, "--%s is not supported by this version: %s", name, flag->help);

    const char *value = typed[length] == '=' ? typed + length + 1 : NULL;
    if (flag->type == FLAG_SWITCH) {
        *(bool *)((char *)options + flag->offset) = true;
        return !value || usage_error(err, "--%s takes no value", name);
    }

    if (!value && words->next < words->end && strncmp(*words->next, "--", 2) != 0)
        value = *words->next++;
    if (!value || !*value)
        return usage_error(err, "--%s needs a value: --%s %s", name, name, flag->value_name);

    options->typed[flag - flags] = value;
    return store_value(flag, value, options, err) || fail_in(err, "--%s", name);
}

static bool read_operand(const char *word, size_t index, Options *options, Error *err) {
    const Command *command = options->command;
    if (index >= command->operands_max)
        return usage_error(err, "'%s' is one argument too many; usage: snug %s %s", word,
                           command->name, command->operands);

    if (command->id == COMMAND_RUN && index == 1) {
        options->prompt = word;
        return true;
    }

    for (uint32_t i = 0; i < options->model_count; i++)
        if (strcmp(word, options->models[i]) == 0)
            return usage_error(err, "'%s' is one argument too many; name each model once", word);

    options->models[options->model_count++] = word;
    return true;
}

static bool is_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool read_command_words(Words words, Options *options, Error *err) {
    size_t operand_count = 0;
    bool flags_ended = false;

    while (words.next < words.end && !options->wants_help) {
        const char *word = *words.next++;

        if (flags_ended || word[0] != '-' || !(word[1] == '-' || isalpha((unsigned char)word[1]))) {
            if (!read_operand(word, operand_count++, options, err)) return false;
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (is_help(word)) {
            options->wants_help = true;
        } else if (!read_flag(word, &words, options, err)) {
            return false;
        }
    }

    if (options->wants_help || operand_count >= options->command->operands_min) return true;
    return usage_error(err, "name a model, as a Hub name or a folder: %s",
                       options->command->example);
}

bool options_parse(int argc, char **argv, Options *options, Error *err) {
    *options = default_options;
    if (argc < 2) return usage_error(err, "name a command; see snug --help");

    const char *key = getenv("SNUG_API_KEY");
    if (key && *key) options->api_key = key;

    options->wants_version = strcmp(argv[1], "--version") == 0;
    options->wants_help = is_help(argv[1]) || strcmp(argv[1], "help") == 0;
    if (options->wants_version) return true;
    if (options->wants_help) return argc == 2 || find_command(argv[2], options, err);

    return find_command(argv[1], options, err) &&
           read_command_words((Words){argv + 2, argv + argc}, options, err);
}

void options_print_others(FILE *out, const Options *options) {
    for (const Flag *flag = flags; flag->names[0]; flag++) {
        const char *value = options->typed[flag - flags];
        bool is_planned = flag->offset >= offsetof(Options, plan) &&
                          flag->offset < offsetof(Options, plan) + sizeof options->plan;
        if (!value || is_planned) continue;

        /* A key is never shown. With the variable unset, the pasted line is refused. */
        fprintf(out, " --%s ", flag->names[0]);
        if (flag->offset == offsetof(Options, api_key))
            fputs("\"$SNUG_API_KEY\"", out);
        else
            print_quoted(out, value);
    }
}
