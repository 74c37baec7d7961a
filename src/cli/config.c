#include "cli/config.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/yaml_slips.h"
#include "cli/config_document.h"

#define CONFIG_VERSION "1"
#define CONFIG_BYTES_MAX (64 * KIB)

typedef struct Reader {
    Config *config;
    const Command *command;
    size_t line; /* Of the key being read, from 1. */
} Reader;

static yaml_node_t *node_at(const Reader *reader, int index) {
    return yaml_document_get_node(&reader->config->document, index);
}

static bool read_truth(const yaml_node_t *node, const char *name, bool *truth, Error *err) {
    *truth = node_is_word(node, "true") || node_is_word(node, "yes") || node_is_word(node, "on");
    if (*truth || node_is_word(node, "false") || node_is_word(node, "no") ||
        node_is_word(node, "off"))
        return true;
    return usage_error(err, "%s is a switch; write true or false", name);
}

static bool read_foreign(const FoundFlag *found, const yaml_node_t *node, Error *err) {
    if (found->foreign->values != TAKES_NOTHING)
        return foreign_flag_answer(found->foreign, found->name,
                                   node_text(node) ? node_text(node) : "...", err);

    bool is_on = false;
    return read_truth(node, found->name, &is_on, err) &&
           (!is_on || foreign_flag_answer(found->foreign, found->name, NULL, err));
}

/* No shell has seen the file, so a path in it still has its "~". */
static bool expand_home(Config *config, const Flag *flag, const char **value, Error *err) {
    bool is_path = flag->type == FLAG_MODEL || strcmp(flag->value_name, "FILE") == 0;
    if (!is_path || !text_starts_with(text_of(*value), text_of("~/"))) return true;

    Path path;
    if (!path_expand(&path, *value, "", err)) return false;

    int kept = yaml_document_add_scalar(&config->paths, NULL, (const yaml_char_t *)path.text, -1,
                                        YAML_PLAIN_SCALAR_STYLE);
    if (!kept) return usage_error(err, "HOME is not UTF-8; write the path in full");

    *value = node_text(yaml_document_get_node(&config->paths, kept));
    return true;
}

static bool read_value(Reader *reader, Settings *settings, const FoundFlag *found,
                       const yaml_node_t *node, Error *err) {
    bool is_on = false;
    if (found->ours->type == FLAG_SWITCH)
        return read_truth(node, found->name, &is_on, err) &&
               settings_add(settings, found, is_on ? "" : NULL, err);

    if (!node_text(node))
        return usage_error(err, "%s takes one value: %s", found->name, found->ours->value_name);
    if (node_is_null(node)) return settings_add(settings, found, NULL, err);

    node_check_pasted(node, reader->config->file.path);
    const char *value = node_text(node);
    return expand_home(reader->config, found->ours, &value, err) &&
           settings_add(settings, found, value, err);
}

static bool check_place(const Reader *reader, const Settings *settings, const FoundFlag *found,
                        Error *err) {
    if (found->ours->type == FLAG_CONFIG)
        return usage_error(err, "one config file cannot name another; put the flags in this one");
    if (settings != &reader->config->common && !flag_is_for_a_model(found->ours))
        return usage_error(err, "%s is for the whole server; move it out of models", found->name);

    for (size_t i = 0; i < settings->count; i++)
        if (settings->items[i].flag == found->ours)
            return usage_error(err, "%s is given twice; keep one", found->name);
    return true;
}

static bool read_pair(Reader *reader, Settings *settings, const yaml_node_pair_t *pair,
                      Error *err) {
    const char *key = node_text(node_at(reader, pair->key));
    const yaml_node_t *value = node_at(reader, pair->value);
    reader->line = node_at(reader, pair->key)->start_mark.line + 1;
    if (!key) return usage_error(err, "a key is the name of a flag, as in max-model-len: 8K");

    /* So that `run` and `bench` can use the file of a server. */
    const Command *command = commands;
    while (command->id != COMMAND_PLAN) command++;

    FoundFlag found;
    Text name = text_of(key + strspn(key, "-"));
    if (!flag_find(name, command, &found, err) && !flag_find(name, reader->command, &found, err))
        return false;
    if (found.foreign) return read_foreign(&found, value, err);
    if (!check_place(reader, settings, &found, err)) return false;

    if (found.ours->type != FLAG_MACHINES) return read_value(reader, settings, &found, value, err);
    if (!(found.ours->commands & reader->command->id))
        return usage_error(err, "snug %s does not take --on; give it to snug plan",
                           reader->command->name);
    if (value->type != YAML_SEQUENCE_NODE) return read_value(reader, settings, &found, value, err);

    for (const int *item = value->data.sequence.items.start; item < value->data.sequence.items.top;
         item++)
        if (!read_value(reader, settings, &found, node_at(reader, *item), err)) return false;
    return true;
}

/* A mapping, or only the model's name. */
static bool read_model(Reader *reader, const yaml_node_t *entry, Error *err) {
    Config *config = reader->config;
    reader->line = entry->start_mark.line + 1;
    if (config->model_count == MODELS_MAX)
        return usage_error(err, "a server holds at most %d models; start another for the rest",
                           MODELS_MAX);

    Settings *settings = &config->models[config->model_count++];
    if (entry->type != YAML_MAPPING_NODE) {
        FoundFlag model;
        return flag_find(text_of("model"), reader->command, &model, err) &&
               read_value(reader, settings, &model, entry, err);
    }

    for (const yaml_node_pair_t *pair = entry->data.mapping.pairs.start;
         pair < entry->data.mapping.pairs.top; pair++)
        if (!read_pair(reader, settings, pair, err)) return false;

    reader->line = entry->start_mark.line + 1;
    return settings_find_type(settings, FLAG_MODEL) ||
           usage_error(err, "this entry names no model; add model: NAME");
}

static bool read_models(Reader *reader, const yaml_node_t *list, Error *err) {
    reader->line = list->start_mark.line + 1;
    if (reader->config->model_count > 0) return usage_error(err, "models is given twice; keep one");
    if (list->type != YAML_SEQUENCE_NODE)
        return usage_error(err, "models is a list; start each entry with '- model: NAME'");

    for (const int *item = list->data.sequence.items.start; item < list->data.sequence.items.top;
         item++)
        if (!read_model(reader, node_at(reader, *item), err)) return false;
    return true;
}

/* First, since a later version may have keys that this one does not know. */
static bool check_version(Reader *reader, const yaml_node_t *root, Error *err) {
    if (!root || root->type != YAML_MAPPING_NODE)
        return usage_error(err, "this is no config; one starts with 'version: " CONFIG_VERSION "'");

    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
         pair < root->data.mapping.pairs.top; pair++) {
        if (!node_is_word(node_at(reader, pair->key), "version")) continue;

        reader->line = node_at(reader, pair->key)->start_mark.line + 1;
        const yaml_node_t *version = node_at(reader, pair->value);
        return node_is_word(version, CONFIG_VERSION) ||
               node_is_word(version, CONFIG_VERSION ".0") ||
               usage_error(err, "this snug reads only version " CONFIG_VERSION
                                "; correct the line, or use a newer snug");
    }
    return usage_error(err, "the file has no version; add the line 'version: " CONFIG_VERSION "'");
}

static bool read_root(Reader *reader, Error *err) {
    Config *config = reader->config;
    const yaml_node_t *root = yaml_document_get_root_node(&config->document);
    if (!check_version(reader, root, err)) return false;

    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
         pair < root->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = node_at(reader, pair->key);
        if (node_is_word(key, "version")) continue;

        bool is_read = node_is_word(key, "models")
                           ? read_models(reader, node_at(reader, pair->value), err)
                           : read_pair(reader, &config->common, pair, err);
        if (!is_read) return false;
    }

    if (config->model_count == 0 || !settings_find_type(&config->common, FLAG_MODEL)) return true;
    return usage_error(err, "the file has both model and models; put every model in the list");
}

/* Some slips leave valid YAML that means something else. */
static bool read_text(Reader *reader, Text text, Error *err) {
    if (!config_document_parse(text, &reader->config->document, &reader->line, err)) return false;
    if (read_root(reader, err)) return true;

    size_t line = reader->line;
    const char *slip = yaml_slip_near(text, &line);
    if (slip && line == reader->line) error_prefix(err, "%s. As it stands", slip);
    return false;
}

Config *config_read(const char *path, const Command *command, Error *err) {
    Text text;
    if (!file_read(path, CONFIG_BYTES_MAX, NULL, &text, err)) {
        err->kind = ERROR_USAGE;
        error_prefix(err, "--config");
        return NULL;
    }

    Config *config = calloc(1, sizeof *config);
    CHECK(config);
    CHECK(yaml_document_initialize(&config->paths, NULL, NULL, NULL, true, true));
    config->file.path = path;

    Reader reader = {config, command, 1};
    bool is_read = read_text(&reader, text, err);
    file_free(text);
    if (is_read) return config;

    error_prefix(err, "%s:%zu", path, reader.line);
    config_free(config);
    return NULL;
}

void config_free(Config *config) {
    if (!config) return;

    yaml_document_delete(&config->document);
    yaml_document_delete(&config->paths);
    free(config);
}
