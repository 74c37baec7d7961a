/* Which of the settings for a flag counts. */
#include "cli/config.h"

static const Settings no_settings;

static const Settings *common_of(const Config *config) {
    return config ? &config->common : &no_settings;
}

static const Settings *entry_of(const Config *config, uint32_t model) {
    return config && model < config->model_count ? &config->models[model] : &no_settings;
}

static bool name_models(Config *config, Options *options, Error *err) {
    const Setting *lone = settings_find_type(&config->common, FLAG_MODEL);
    config->file.names_models = lone || config->model_count > 0;
    if (!config->file.names_models) return true;

    if (options->model_count > 0 && options->command->id == COMMAND_RUN && !options->prompt)
        options->prompt = options->models[--options->model_count];
    if (options->model_count > 0)
        return usage_error(err, "%s names its models; add %s there, or leave it out",
                           config->file.path, options->models[0]);

    if (lone) options->models[options->model_count++] = lone->value;
    for (uint32_t i = 0; i < config->model_count; i++)
        options->models[options->model_count++] =
            settings_find_type(&config->models[i], FLAG_MODEL)->value;

    if (options->model_count == 1 || options->command->operands_max == MODELS_MAX) return true;
    return usage_error(err, "snug %s takes one model, and %s has %u; use snug serve",
                       options->command->name, config->file.path, options->model_count);
}

static void apply_to_model(const Config *config, const Settings *command_line, uint32_t model,
                           Options *options) {
    Options alone = default_options;
    settings_apply(common_of(config), &alone);
    settings_apply(entry_of(config, model), &alone);
    settings_apply(command_line, &alone);

    const Setting *key = settings_find_member(entry_of(config, model), offsetof(Options, api_key));
    options->plan.own[model] = alone.plan.each;
    options->own[model] =
        (ModelOptions){alone.served_model_name, alone.chat_template, key ? key->value : NULL};
}

/* Servers that each had a share of a device become one server with their sum. */
static void add_fractions(const Config *config, Options *options) {
    float sum = 0;

    for (uint32_t model = 0; model < options->model_count; model++) {
        Options alone = {0};
        settings_apply(entry_of(config, model), &alone);
        sum += alone.plan.memory_fraction;
    }

    bool has_budget = options->plan.memory || options->plan.memory_fraction > 0;
    if (!has_budget) options->plan.memory_fraction = sum < 1 ? sum : 1;
}

static void apply(const Config *config, const Settings *command_line, Options *options) {
    settings_apply(common_of(config), options);
    add_fractions(config, options);
    options->plan.each = (ModelFlags){0};
    settings_apply(command_line, options);

    for (uint32_t model = 0; model < options->model_count; model++)
        apply_to_model(config, command_line, model, options);
}

bool config_apply(Config *config, const Settings *command_line, Options *options, Error *err) {
    if (config) {
        if (!name_models(config, options, err)) return false;

        Options saved = *options;
        apply(config, &no_settings, &saved);
        config->file.flags = saved.plan;
        options->plan.config = &config->file;
    }

    apply(config, command_line, options);
    return true;
}
