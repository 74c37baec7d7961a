#include "cli/config.h"

#include <stdlib.h>
#include <strings.h>

#include "base/file.h"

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

/* NULL for a list or a mapping, and for text that a NUL would cut short. */
static const char *text_in(const yaml_node_t *node) {
    if (node->type != YAML_SCALAR_NODE) return NULL;

    const char *text = (const char *)node->data.scalar.value;
    return strlen(text) == node->data.scalar.length ? text : NULL;
}

static bool is_word(const yaml_node_t *node, const char *word) {
    return text_in(node) && strcasecmp(text_in(node), word) == 0;
}

static bool is_null(const yaml_node_t *node) {
    return (is_word(node, "") || is_word(node, "~") || is_word(node, "null")) &&
           node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

static bool read_truth(const yaml_node_t *node, const char *name, bool *truth, Error *err) {
    *truth = is_word(node, "true") || is_word(node, "yes") || is_word(node, "on");
    if (*truth || is_word(node, "false") || is_word(node, "no") || is_word(node, "off"))
        return true;
    return usage_error(err, "%s is a switch; write true or false", name);
}

static bool read_foreign(const FoundFlag *found, const yaml_node_t *node, Error *err) {
    if (found->foreign->values != TAKES_NOTHING)
        return foreign_flag_answer(found->foreign, found->name,
                                   text_in(node) ? text_in(node) : "...", err);

    bool is_on = false;
    return read_truth(node, found->name, &is_on, err) &&
           (!is_on || foreign_flag_answer(found->foreign, found->name, NULL, err));
}

static bool read_value(Settings *settings, const FoundFlag *found, const yaml_node_t *node,
                       Error *err) {
    bool is_on = false;
    if (found->ours->type == FLAG_SWITCH)
        return read_truth(node, found->name, &is_on, err) &&
               settings_add(settings, found, is_on ? "" : NULL, err);

    if (!text_in(node))
        return usage_error(err, "%s takes one value: %s", found->name, found->ours->value_name);
    return settings_add(settings, found, is_null(node) ? NULL : text_in(node), err);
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
    const char *key = text_in(node_at(reader, pair->key));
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

    if (found.ours->type != FLAG_MACHINES) return read_value(settings, &found, value, err);
    if (!(found.ours->commands & reader->command->id))
        return usage_error(err, "snug %s does not take --on; give it to snug plan",
                           reader->command->name);
    if (value->type != YAML_SEQUENCE_NODE) return read_value(settings, &found, value, err);

    for (const int *item = value->data.sequence.items.start; item < value->data.sequence.items.top;
         item++)
        if (!read_value(settings, &found, node_at(reader, *item), err)) return false;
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
               read_value(settings, &model, entry, err);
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
        if (!is_word(node_at(reader, pair->key), "version")) continue;

        reader->line = node_at(reader, pair->key)->start_mark.line + 1;
        return is_word(node_at(reader, pair->value), CONFIG_VERSION) ||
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
        if (is_word(key, "version")) continue;

        bool is_read = is_word(key, "models")
                           ? read_models(reader, node_at(reader, pair->value), err)
                           : read_pair(reader, &config->common, pair, err);
        if (!is_read) return false;
    }

    if (config->model_count == 0 || !settings_find_type(&config->common, FLAG_MODEL)) return true;
    return usage_error(err, "the file has both model and models; put every model in the list");
}

static bool load_document(Reader *reader, yaml_parser_t *parser, yaml_document_t *document,
                          Error *err) {
    if (yaml_parser_load(parser, document)) return true;

    if (parser->error == YAML_READER_ERROR)
        return usage_error(err, "%s at byte %zu; save the file as UTF-8", parser->problem,
                           parser->problem_offset);

    reader->line = parser->problem_mark.line + 1;
    return usage_error(err, "not valid YAML (%s); check the quotes, and indent with spaces",
                       parser->problem ? parser->problem : "out of memory");
}

static bool check_no_more(Reader *reader, yaml_parser_t *parser, Error *err) {
    yaml_document_t next;
    if (!load_document(reader, parser, &next, err)) return false;

    const yaml_node_t *root = yaml_document_get_root_node(&next);
    bool is_empty = !root || is_null(root);
    if (!is_empty) reader->line = root->start_mark.line + 1;

    yaml_document_delete(&next);
    return is_empty || usage_error(err, "a second document starts here; remove the '---' above it");
}

/* libyaml reads UTF-8 and UTF-16 by their marks, and every kind of line end. */
static bool parse(Reader *reader, Text text, Error *err) {
    yaml_parser_t parser;
    CHECK(yaml_parser_initialize(&parser));
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.data, text.length);

    bool is_parsed = load_document(reader, &parser, &reader->config->document, err) &&
                     check_no_more(reader, &parser, err);
    yaml_parser_delete(&parser);
    return is_parsed;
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
    config->file.path = path;

    Reader reader = {config, command, 1};
    bool is_read = parse(&reader, text, err) && read_root(&reader, err);
    file_free(text);
    if (is_read) return config;

    error_prefix(err, "%s:%zu", path, reader.line);
    config_free(config);
    return NULL;
}

void config_free(Config *config) {
    if (config) yaml_document_delete(&config->document);
    free(config);
}
