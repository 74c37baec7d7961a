/* access.c: attributes and subscripts, which give an undefined value where Python would raise. */
#include "text/jinja/builtin.h"
#include "text/jinja/collection.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/operator.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

static const BuiltinTable *methods_of(Value object) {
    switch (object.kind) {
    case VALUE_STRING: return &JINJA_STRING_METHODS;
    case VALUE_LIST: return &JINJA_LIST_METHODS;
    case VALUE_TUPLE:
    case VALUE_RANGE: return &JINJA_TUPLE_METHODS;
    case VALUE_DICT: return &JINJA_DICT_METHODS;
    case VALUE_LOOP: return &JINJA_LOOP_METHODS;
    default: return NULL;
    }
}

static Value find_method(Render *render, Value object, Value name) {
    const BuiltinTable *methods = methods_of(object);
    const Builtin *method = methods ? render_find_builtin(render, methods, name) : NULL;
    if (!method) return ABSENT;
    if (!method->mutates) return method_value(render, object, method);

    Value forbidden = undefined_value(object, name);
    forbidden.trait = TRAIT_FORBIDDEN;
    return forbidden;
}

Value value_own_attribute(Render *render, Value object, Value name) {
    if (object.kind == VALUE_NAMESPACE)
        return value_hold(render, dict_get(render, object.items[0], name));

    if (object.kind == VALUE_LOOP) {
        Value field = loop_field(render, object, value_text(name));
        if (field.kind != VALUE_ABSENT) return field;
    }

    if (object.trait == TRAIT_GROUP) {
        if (text_is(value_text(name), "grouper")) return object.items[0];
        if (text_is(value_text(name), "list")) return object.items[1];
    }
    return find_method(render, object, name);
}

Value value_attribute(Render *render, Value object, Value name) {
    if (object.kind == VALUE_UNDEFINED) value_expect_defined(render, object);

    Value found = value_own_attribute(render, object, name);
    if (found.kind == VALUE_ABSENT && object.kind == VALUE_DICT)
        found = dict_get(render, object, name);

    return found.kind != VALUE_ABSENT ? found : undefined_value(object, name);
}

static Value character_at(Render *render, Value string, int64_t index) {
    Text text = value_text(string);
    size_t start = string_offset(render, text, index);
    size_t end =
        index == -1 || index == INT64_MAX ? text.length : string_offset(render, text, index + 1);

    return start < end ? string_part(string, (Text){text.data + start, end - start}) : ABSENT;
}

static Value find_item(Render *render, Value object, Value key) {
    if (object.kind == VALUE_DICT)
        return value_is_hashable(key) ? dict_get(render, object, key) : ABSENT;

    if (!value_is_integer(key)) return ABSENT;
    if (object.kind == VALUE_STRING) return character_at(render, object, key.integer);
    if (!value_is_list_or_tuple(object) && object.kind != VALUE_RANGE) return ABSENT;

    int64_t index = key.integer < 0 ? key.integer + object.length : key.integer;
    return index >= 0 && index < object.length ? sequence_at(object, (size_t)index) : ABSENT;
}

Value value_item(Render *render, Value object, Value key) {
    if (object.kind == VALUE_UNDEFINED) value_expect_defined(render, object);

    Value found = find_item(render, object, key);
    if (found.kind != VALUE_ABSENT) return found;

    if (key.kind == VALUE_STRING)
        return value_or(value_own_attribute(render, object, key), undefined_value(object, key));

    size_t mark = output_mark(render);
    output_string(render, value_type(object));
    output_string(render, " object has no element ");
    if (value_is_number(key))
        output_value(render, key);
    else
        output_string(render, value_type(key));

    Value missing = undefined_value(ABSENT, output_take(render, mark));
    missing.trait = TRAIT_EXPLAINED;
    return missing;
}
