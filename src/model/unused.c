#include "model/unused.h"

#include <ctype.h>
#include <stdlib.h>

#include "model/family.h"

static const char *const unused_prefixes[] = {"model.visual.", "mtp."};

static const char *const layer_prefixes[] = {
    "model.layers.",
    "model.language_model.layers.",
    "layers.",
};

/* What follows the first of `prefixes` that `name` starts with, or NULL. */
static const char *after_prefix(const char *name, const char *const *prefixes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (text_starts_with(text_of(name), text_of(prefixes[i])))
            return name + strlen(prefixes[i]);
    return NULL;
}

/* DeepSeek and GLM number their speculation layers on from the model's own. */
static bool is_past_last_layer(const json_t *config, const char *name) {
    const char *number = after_prefix(name, layer_prefixes, COUNT(layer_prefixes));
    if (!number || !isdigit((unsigned char)*number)) return false;

    const json_t *text_config = json_member(config, "text_config");
    json_int_t layer_count =
        json_integer_value(json_member(text_config ? text_config : config, "num_hidden_layers"));

    return layer_count > 0 && strtoll(number, NULL, 10) >= layer_count;
}

bool tensor_is_unused(const json_t *config, const char *name) {
    if (!after_prefix(name, unused_prefixes, COUNT(unused_prefixes)) &&
        !is_past_last_layer(config, name))
        return false;

    Error ignored;
    return family_find(config, &ignored) != NULL;
}
