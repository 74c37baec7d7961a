#include "cli/options.h"

#include <ctype.h>
#include <stdlib.h>

#include "cli/config.h"
#include "cli/terminal.h"

/* What other programs call them. */
static const char *command_meant_by(const char *name) {
    static const char *const synonyms[][2] = {
        {"chat", "run"},
        {"download", "pull"},
        {"start", "serve"},
        {"benchmark", "bench"},
    };

    for (size_t i = 0; i < COUNT(synonyms); i++)
        if (strcmp(name, synonyms[i][0]) == 0) return synonyms[i][1];
    return NULL;
}

static bool find_command(const char *name, Options *options, Error *err) {
    Suggestion best = {0};

    for (const Command *command = commands; command->name; command++) {
        if (strcmp(name, command->name) == 0) options->command = command;
        suggestion_consider(&best, name, command->name);
    }

    if (options->command) return true;
    if (name[0] == '-') return usage_error(err, "name a command before its flags; see snug --help");

    if (!best.name) best.name = command_meant_by(name);
    if (best.name)
        return usage_error(err, "there is no command '%s'; did you mean '%s'?", name, best.name);
    return usage_error(err, "there is no command '%s'; see snug --help", name);
}

typedef struct Words {
    char **next;
    char **end;
} Words;

typedef struct CommandLine {
    Words words;
    Settings settings;
    size_t operand_count;
} CommandLine;

static bool read_operand(const char *word, size_t index, Options *options, Error *err) {
    const Command *command = options->command;

    /* The word is not repeated, as it may be the key. */
    if (command->id == COMMAND_JOIN && index > 0)
        return usage_error(err, "snug join takes one address; a key goes after --cluster-key");
    if (index >= command->operands_max)
        return usage_error(err, "'%s' is one argument too many; usage: snug %s %s", word,
                           command->name, command->operands);

    if (command->id == COMMAND_EXPLAIN) {
        options->input = word;
        return true;
    }
    if (command->id == COMMAND_JOIN) {
        options->cluster = word;
        return true;
    }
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

static const char *take_value(Words *words) {
    return words->next < words->end && strncmp(*words->next, "--", 2) != 0 ? *words->next++ : NULL;
}

static bool read_foreign_flag(const FoundFlag *found, const char *value, Words *words, Error *err) {
    ForeignValues values = found->foreign->values;
    if (!value && values != TAKES_NOTHING) value = take_value(words);

    while (values == TAKES_NUMBERS && words->next < words->end &&
           isdigit((unsigned char)**words->next))
        words->next++;
    return foreign_flag_answer(found->foreign, found->name, value, err);
}

/* vLLM takes several keys. Read as a model, the second would be printed or sent to the Hub. */
static bool check_one_key(const Words *words, const Options *options, Error *err) {
    if (options->model_count == 0 || words->next == words->end || **words->next == '-') return true;
    return usage_error(err,
                       "--api-key takes one key; if a model follows it, name the models first");
}

/* `word` is "--name" or "--name=value", and has been taken from the line. */
static bool read_flag(const char *word, CommandLine *line, Options *options, Error *err) {
    const char *typed = word + strspn(word, "-");
    size_t length = strcspn(typed, "=");
    const char *value = typed[length] == '=' ? typed + length + 1 : NULL;

    FoundFlag found;
    if (!flag_find((Text){typed, length}, options->command, &found, err)) return false;
    if (found.foreign) return read_foreign_flag(&found, value, &line->words, err);

    FlagType type = found.ours->type;
    if (type == FLAG_SWITCH && value) return usage_error(err, "--%s takes no value", found.name);
    if (!value) value = type == FLAG_SWITCH ? "" : take_value(&line->words);
    if (!settings_add(&line->settings, &found, value, err)) return false;

    bool is_key = found.ours->offset == offsetof(Options, api_key);
    if (is_key && !check_one_key(&line->words, options, err)) return false;

    if (type == FLAG_MODEL) return read_operand(value, line->operand_count++, options, err);
    if (type != FLAG_SWITCH && type != FLAG_CONFIG) options->typed[found.ours - flags] = value;
    return true;
}

static bool is_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool is_version(const char *word) {
    return strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0;
}

/* Word processors and web pages turn the two hyphens of a flag into a dash. */
static bool check_no_dash(const char *word, const Command *command, Error *err) {
    Text name = text_of(word);
    if (!text_starts_with(name, text_of("—")) && !text_starts_with(name, text_of("–"))) return true;

    name = text_after(name, strlen("—"));
    name = text_after(name, strspn(name.data, "-"));
    name.length = strcspn(name.data, "=");

    FoundFlag found;
    Error ignored;
    return !flag_find(name, command, &found, &ignored) ||
           usage_error(err, "a dash has replaced the hyphens of --%s; type them again", found.name);
}

static bool read_words(CommandLine *line, Options *options, Error *err) {
    bool flags_ended = false;

    while (line->words.next < line->words.end && !options->wants_help) {
        const char *word = *line->words.next++;
        if (!flags_ended && !check_no_dash(word, options->command, err)) return false;

        if (flags_ended || word[0] != '-' || !(word[1] == '-' || isalpha((unsigned char)word[1]))) {
            if (!read_operand(word, line->operand_count++, options, err)) return false;
        } else if (strcmp(word, "--") == 0 && options->command->id == COMMAND_EXPLAIN) {
            options->launch_words = line->words.next;
            options->launch_word_count = (size_t)(line->words.end - line->words.next);
            break;
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (is_help(word) || is_version(word)) {
            options->wants_help = true;
            options->wants_version = is_version(word);
        } else if (!read_flag(word, line, options, err)) {
            return false;
        }
    }
    return true;
}

static bool read_command(Words words, Options *options, Error *err) {
    CommandLine line = {.words = words};
    if (!read_words(&line, options, err)) return false;
    if (options->wants_help) return true;

    const Setting *file = settings_find_type(&line.settings, FLAG_CONFIG);
    if (file) {
        options->config = config_read(file->value, options->command, err);
        if (!options->config) return false;
    }
    if (!config_apply(options->config, &line.settings, options, err)) return false;
    options->plan.serves_tls = options->ssl_certfile != NULL;

    if (max_size(line.operand_count, options->model_count) >= options->command->operands_min)
        return true;
    return usage_error(err, "name a model, as a Hub name or a folder: %s",
                       options->command->examples[0]);
}

bool options_parse(int argc, char **argv, Options *options, Error *err) {
    *options = default_options;
    options->words = argv + 1;
    if (argc < 2) return usage_error(err, "name a command; see snug --help");

    const char *key = getenv("SNUG_API_KEY");
    if (key && *key) options->api_key = key;

    options->wants_version = is_version(argv[1]) || strcmp(argv[1], "version") == 0;
    options->wants_help = is_help(argv[1]) || strcmp(argv[1], "help") == 0;
    if (options->wants_version) return true;
    if (options->wants_help) return argc == 2 || find_command(argv[2], options, err);

    return find_command(argv[1], options, err) &&
           read_command((Words){argv + 2, argv + argc}, options, err);
}

void options_close(Options *options) {
    config_free(options->config);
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
        else if (flag->offset == offsetof(Options, cluster_key))
            fputs("\"$SNUG_CLUSTER_KEY\"", out);
        else
            print_quoted(out, value);
    }
}
