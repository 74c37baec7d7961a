#include "text/jinja/builtin.h"

#include "text/jinja/collection.h"
#include "text/jinja/numeral.h"
#include "text/jinja/operator.h"
#include "text/jinja/strings.h"

#define STEPS_PER_CALL 6

const Builtin *builtin_find(const BuiltinTable *table, Text name) {
    if (name.length == 0) return NULL;

    for (size_t i = 0; i < table->count; i++) {
        const Builtin *entry = &table->entries[i];
        if (entry->name[0] == name.data[0] && text_is(name, entry->name)) return entry;
    }
    return NULL;
}

const Builtin *builtin_find_filter(Text name) {
    static const BuiltinTable *const tables[] = {&JINJA_TEXT_FILTERS, &JINJA_VALUE_FILTERS,
                                                 &JINJA_SEQUENCE_FILTERS, &JINJA_SORTING_FILTERS};
    const Builtin *filter = NULL;

    for (size_t i = 0; i < COUNT(tables) && !filter; i++) filter = builtin_find(tables[i], name);
    return filter;
}

const Builtin *render_find_builtin(Render *render, const BuiltinTable *table, Value name) {
    render_spend(render, table->count / 4);
    return builtin_find(table, value_expect_string(render, name));
}

const Builtin *render_find_filter(Render *render, Value name) {
    render_spend(render, 16);
    return builtin_find_filter(value_expect_string(render, name));
}

static size_t parameter_count(const Builtin *builtin) {
    size_t count = 0;
    while (count < BUILTIN_PARAMETERS_MAX && builtin->parameters[count]) count++;
    return count;
}

static void bind_keyword(const Builtin *builtin, Call *call, Text name, Value value) {
    for (size_t i = 0; i < parameter_count(builtin); i++) {
        if (name.length == 0 || !text_is(name, builtin->parameters[i])) continue;

        if (call->args[i].kind != VALUE_ABSENT)
            render_fail(call->render, "'%s' got two values for '%.*s'", builtin->name,
                        QUOTED(name));
        call->args[i] = value;
        return;
    }
    render_fail(call->render, "'%s' takes no keyword argument '%.*s'", builtin->name, QUOTED(name));
}

static void bind_arguments(const Builtin *builtin, Call *call) {
    Value positional = call->rest.positional;
    Value keywords = call->rest.keywords;

    if (positional.length > parameter_count(builtin))
        render_fail(call->render, "'%s' takes at most %zu argument(s), not %u", builtin->name,
                    parameter_count(builtin), positional.length);

    for (size_t i = 0; i < positional.length; i++) call->args[i] = positional.items[i];
    for (size_t i = 0; i < keywords.length; i++)
        bind_keyword(builtin, call, value_text(dict_key_at(keywords, i)),
                     dict_value_at(keywords, i));

    for (size_t i = 0; i < builtin->required; i++)
        if (call->args[i].kind == VALUE_ABSENT)
            render_fail(call->render, "'%s' needs %d argument(s)", builtin->name,
                        builtin->required);
}

Value builtin_call(Render *render, const Builtin *builtin, Value self, Arguments arguments) {
    if (!builtin->run) render_fail(render, "'%s' is not supported", builtin->name);

    Call call = {.render = render, .variant = builtin->variant, .self = self, .rest = arguments};
    if (!builtin->variadic) bind_arguments(builtin, &call);

    render_spend(render, STEPS_PER_CALL);
    render_descend(render);
    Value result = builtin->run(&call);
    render_ascend(render);
    return result;
}

Value function_value(const Builtin *function) {
    return (Value){.kind = VALUE_FUNCTION, .function = function};
}

Value method_value(Render *render, Value object, const Builtin *method) {
    return value_as(VALUE_METHOD, pair_value(render, object, function_value(method)));
}

static Value follow_key(Render *render, Value item, Value key, Value fallback) {
    Value found = value_item(render, item, key);
    return found.kind == VALUE_UNDEFINED && value_is_given(fallback) ? fallback : found;
}

static Value path_key(Value path, Text part) {
    int64_t index;
    bool is_index = part.length > 0 && numeral_digits_length(part, 10) == part.length &&
                    !memchr(part.data, '_', part.length) && numeral_read_integer(part, 10, &index);

    return is_index ? int_value(index) : string_part(path, part);
}

Value value_at_path(Render *render, Value item, Value path, Value fallback) {
    if (!value_is_given(path)) return item;
    if (path.kind != VALUE_STRING) return follow_key(render, item, path, fallback);

    for (Text rest = value_text(path);;) {
        size_t dot = string_search(render, rest, text_of("."), SIDE_LEFT);
        Text part = {rest.data, min_size(dot, rest.length)};

        item = follow_key(render, item, path_key(path, part), fallback);
        if (dot == NOT_FOUND) return item;
        rest = text_after(rest, dot + 1);
    }
}
