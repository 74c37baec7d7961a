#include "text/jinja/render.h"

#include <stdarg.h>
#include <stdio.h>

#include "text/jinja/builtin.h"
#include "text/jinja/collection.h"
#include "text/jinja/interpreter.h"

void render_fail(Render *render, const char *format, ...) {
    char cause[sizeof render->err->message];

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    render_fail_as(render, ERROR_FAILED, "the chat template failed at line %u: %s", render->line,
                   cause);
}

void render_fail_as(Render *render, ErrorKind kind, const char *format, ...) {
    render->err->kind = kind;

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(render->err->message, sizeof render->err->message, format, arguments);
    va_end(arguments);

    longjmp(render->escape, 1);
}

void render_out_of_steps(Render *render) {
    render_fail(render, "it takes too many steps; send fewer or shorter messages");
}

void render_too_deep(Render *render) {
    if (render->line == 0)
        render_fail_as(render, ERROR_USAGE,
                       "the conversation's JSON is nested over %d levels deep; flatten it",
                       RENDER_DEPTH_MAX);

    render_fail(render, "calls or data are nested too deeply; flatten them");
}

static Value import_json(Render *render, const json_t *json);

static Value import_text(Render *render, Text text) {
    if (text.length > UINT32_MAX)
        render_fail_as(render, ERROR_NO_ROOM, "a string is over 4 GiB long; shorten it");

    render->steps_left += (text.length + 1) * RENDER_STEPS_PER_INPUT_BYTE;
    return string_value(text);
}

static Value import_array(Render *render, const json_t *array) {
    Value list = list_with_room(render, json_array_size(array));
    size_t mark = render->heap.temporary_count;

    for (size_t i = 0; i < json_array_size(array); i++) {
        list_append(render, &list, import_json(render, json_array_get(array, i)));
        heap_release_temporaries(render, mark);
    }
    return list;
}

static Value import_object(Render *render, const json_t *object) {
    Value dict = dict_with_room(render, json_object_size(object));
    const char *key;
    size_t key_length;
    json_t *member;

    json_object_keylen_foreach ((json_t *)object, key, key_length, member) {
        Value name = import_text(render, (Text){key, key_length});
        dict_put(render, &dict, name, import_json(render, member));
    }
    return dict;
}

/* Strings are borrowed, not copied. */
static Value import_json(Render *render, const json_t *json) {
    if (json_is_string(json)) return import_text(render, json_text(json));
    if (json_is_integer(json)) return int_value(json_integer_value(json));
    if (json_is_real(json)) return float_value(json_real_value(json));
    if (json_is_boolean(json)) return bool_value(json_is_true(json));
    if (json_is_null(json)) return NONE;

    render_descend(render);
    Value value = json_is_array(json) ? import_array(render, json) : import_object(render, json);
    render_ascend(render);
    return value;
}

static Value import_variable(Render *render, JinjaContext context, Text name) {
    JinjaVariable variable = {.name = name};
    if (context.find(context.source, &variable))
        return variable.json ? import_json(render, variable.json)
                             : import_text(render, variable.text);

    const Builtin *function = builtin_find(&JINJA_FUNCTIONS, name);
    return function ? function_value(function) : undefined_value(ABSENT, string_value(name));
}

static bool run(Render *render, const JinjaTemplate *template, JinjaContext context) {
    if (setjmp(render->escape) != 0) return false;

    render->context = heap_carve(render, template->symbol_count * sizeof(Value));
    for (const Symbol *symbol = template->symbols; symbol; symbol = symbol->next) {
        Value value = import_variable(render, context, symbol->name);
        render->context[symbol->number] = value_retain(value);
        heap_release_temporaries(render, 0);
    }

    run_in_scope(render, template->body);
    return true;
}

bool jinja_render(const JinjaTemplate *template, JinjaContext context, Arena *workspace,
                  Text *output, Error *err) {
    size_t mark = workspace->used;
    size_t room = arena_room(workspace);
    Render render = {.steps_left = RENDER_STEPS, .err = err};

    heap_open(&render.heap, arena_try_take(workspace, room, 1), room);
    bool done = run(&render, template, context);
    heap_close(&render.heap);

    workspace->used = mark;
    if (!done) return false;

    /* The output already lies at the start of the free space. */
    size_t length = render.heap.output_length;
    char *text = arena_try_take(workspace, length + 1, 1);
    CHECK(text && text == render.heap.output);

    text[length] = '\0';
    *output = (Text){text, length};
    return true;
}
