#include "text/tokenizer/post_processor.h"

#include "text/tokenizer/settings.h"

static bool add_special_token(Affix *affix, const json_t *part, const char *name, Error *err) {
    const json_t *ids = json_member(json_member(json_member(part, "special_tokens"), name), "ids");
    if (!json_is_array(ids))
        return fail(err, "'special_tokens' has no ids for '%.200s'; use the model's original file",
                    name);

    for (size_t i = 0; i < json_array_size(ids); i++) {
        const json_t *value = json_array_get(ids, i);
        json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;

        if (id < 0 || id > UINT32_MAX)
            return fail(err, "'%.200s' has an invalid id; use the model's original file", name);
        if (affix->count == AFFIX_IDS_MAX)
            return settings_refuse("with so many tokens,", "TemplateProcessing", err);

        affix->ids[affix->count++] = (uint32_t)id;
    }
    return true;
}

static bool read_template(PostProcessor *processor, const json_t *part, Error *err) {
    const json_t *items = json_member(part, "single");
    size_t texts = 0;

    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        const char *token = json_string_value(json_member(json_member(item, "SpecialToken"), "id"));
        Affix *affix = texts == 0 ? &processor->before : &processor->after;

        if (token) {
            if (!add_special_token(affix, part, token, err)) return false;
        } else if (text_is(json_text(json_member(json_member(item, "Sequence"), "id")), "A")) {
            texts++;
        } else {
            return fail(err, "item %zu of 'single' is invalid; use the model's original file", i);
        }
    }

    return texts == 1 || settings_refuse("without exactly one $A,", "TemplateProcessing", err);
}

static bool read_part(void *context, const char *type, const json_t *part, Error *err) {
    PostProcessor *processor = context;

    if (strcmp(type, "ByteLevel") == 0) return true; /* It changes only offsets. */
    if (strcmp(type, "TemplateProcessing") != 0) return settings_refuse("the type", type, err);
    if (processor->has_template) return settings_refuse("a second", type, err);

    processor->has_template = true;
    return read_template(processor, part, err);
}

bool post_processor_read(PostProcessor *processor, const json_t *section, Error *err) {
    return settings_each_part(section, "processors", read_part, processor, err);
}
