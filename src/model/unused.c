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

static json_int_t text_setting(const json_t *config, const char *key) {
    const json_t *text_config = json_member(config, "text_config");
    return json_integer_value(json_member(text_config ? text_config : config, key));
}

/* DeepSeek and GLM number their speculation layers on from the model's own. This is 0 for a tensor
 * of the first such layer, and negative for one of the model's own or of no layer. */
static json_int_t layers_past_last(const json_t *config, const char *name) {
    const char *number = after_prefix(name, layer_prefixes, COUNT(layer_prefixes));
    json_int_t layer_count = text_setting(config, "num_hidden_layers");

    if (!number || !isdigit((unsigned char)*number) || layer_count <= 0) return -1;
    return strtoll(number, NULL, 10) - layer_count;
}

bool tensor_is_unused(const json_t *config, const char *name) {
    if (!after_prefix(name, unused_prefixes, COUNT(unused_prefixes)) &&
        layers_past_last(config, name) < 0)
        return false;

    Error ignored;
    return family_find(config, &ignored) != NULL;
}

bool tensor_is_declared_unused(const json_t *config, const char *name) {
    if (after_prefix(name, unused_prefixes, COUNT(unused_prefixes))) return true;

    json_int_t past = layers_past_last(config, name);
    return past >= 0 && past < text_setting(config, "num_nextn_predict_layers");
}
