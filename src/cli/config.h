/* config.h: the --config file: flags for all models, and a list of models with their own. */
#ifndef SNUG_CLI_CONFIG_H
#define SNUG_CLI_CONFIG_H

#include <yaml.h>

#include "cli/settings.h"

struct Config {
    ConfigFile file;
    yaml_document_t document; /* Holds the values' text. */
    yaml_document_t paths;    /* And this the paths whose "~" was expanded. */
    Settings common;
    Settings models[MODELS_MAX];
    uint32_t model_count;
};

/* NULL on failure. */
Config *config_read(const char *path, const Command *command, Error *err);
void config_free(Config *config);

/* Fills `options`, which have their defaults and operands. The command line comes before a model's
 * entry, and that before the top of the file. `config` may be NULL. */
bool config_apply(Config *config, const Settings *command_line, Options *options, Error *err);

#endif
