#include "base/json.h"

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>

#include "base/json_repair.h"
#include "base/utf8.h"

#define PARSE_FLAGS (JSON_DECODE_ANY | JSON_ALLOW_NUL)

/* jansson crashes on a NULL from its allocator, so a full arena jumps out instead. */
typedef struct ArenaScope {
    Arena *arena;
    jmp_buf escape;
} ArenaScope;

static _Thread_local ArenaScope *current_scope;

static void *allocate(size_t bytes) {
    if (!current_scope) {
        void *memory = malloc(bytes);
        CHECK(memory);
        return memory;
    }

    void *memory = arena_try_take(current_scope->arena, bytes, 1);
    if (!memory) longjmp(current_scope->escape, 1);
    return memory;
}

static void release(void *memory) {
    if (!current_scope) free(memory);
}

__attribute__((constructor)) static void install_allocator(void) {
    json_set_alloc_funcs(allocate, release);
}

bool json_with_arena(Arena *arena, bool (*work)(void *context, Error *err), void *context,
                     Error *err) {
    ArenaScope *outer = current_scope;
    ArenaScope scope = {.arena = arena};

    if (setjmp(scope.escape) != 0) {
        current_scope = outer;
        return fail_as(err, ERROR_NO_ROOM, "the JSON holds more than fits in the %s set aside",
                       size_text(arena->size).text);
    }

    current_scope = &scope;
    bool done = work(context, err);
    current_scope = outer;
    return done;
}

typedef struct Parse {
    Text text;
    json_t *tree;
} Parse;

static json_t *parse_repaired(Text text, json_error_t *problem) {
    JsonRepair repair = {.rest = text};
    return json_load_callback(json_repair_read, &repair, PARSE_FLAGS, problem);
}

/* What a person did to the file, where jansson's message gives it away. */
static const char *name_slip(const json_error_t *problem) {
    static const struct {
        const char *ending;
        const char *slip;
    } slips[] = {
        {"string or '}' expected near '}'", " (a comma after the last member)"},
        {"unexpected token near ']'", " (a comma after the last item)"},
        {"near '/'", " (JSON has no comments)"},
        {"near '#'", " (JSON has no comments)"},
        {"near '`'", " (a Markdown code fence)"},
        {"near '''", " (JSON takes double quotes)"},
        {"near '“'", " (a curly quote)"},
        {"near '\xC2\xA0'", " (a no-break space)"},
    };

    for (size_t i = 0; i < COUNT(slips); i++)
        if (text_ends_with(text_of(problem->text), text_of(slips[i].ending))) return slips[i].slip;
    return "";
}

static bool parse_text(void *context, Error *err) {
    Parse *parse = context;
    size_t mark = current_scope ? current_scope->arena->used : 0;
    json_error_t problem;

    parse->tree = json_loadb(parse->text.data, parse->text.length, PARSE_FLAGS, &problem);
    if (parse->tree) return true;

    if (current_scope) current_scope->arena->used = mark;
    parse->tree = parse_repaired(parse->text, &problem);
    if (parse->tree) return true;

    if (text_trim_blanks(parse->text).length == 0) return fail(err, "invalid JSON: it is empty");
    return fail(err, "invalid JSON at line %d, column %d: %s%s", problem.line, problem.column,
                problem.text, name_slip(&problem));
}

json_t *json_parse(Text text, Arena *arena, Error *err) {
    if (!utf8_skip_mark(&text, err)) return NULL;

    Parse parse = {.text = text.length > 0 ? text : text_of("")};
    bool done = arena ? json_with_arena(arena, parse_text, &parse, err) : parse_text(&parse, err);
    return done ? parse.tree : NULL;
}

json_t *json_member(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

Text json_text(const json_t *string) {
    if (!json_is_string(string)) return text_of("");
    return (Text){json_string_value(string), json_string_length(string)};
}

const char *json_kind(const json_t *value) {
    if (json_is_object(value)) return "an object";
    if (json_is_array(value)) return "an array";
    if (json_is_string(value)) return "a string";
    if (json_is_number(value)) return "a number";
    if (json_is_boolean(value)) return "a boolean";
    return "null";
}

static bool wrong_type(const char *key, const char *wanted, const json_t *value, Error *err) {
    return fail(err, "'%s' must be %s, not %s", key, wanted, json_kind(value));
}

bool json_read_bool(const json_t *object, const char *key, bool *out, Error *err) {
    const json_t *value = json_member(object, key);
    if (!value) return true;
    if (!json_is_boolean(value)) return wrong_type(key, "true or false", value, err);

    *out = json_is_true(value);
    return true;
}

bool json_read_string(const json_t *object, const char *key, const char **out, Error *err) {
    const json_t *value = json_member(object, key);
    if (!value) return true;
    if (!json_is_string(value)) return wrong_type(key, "a string", value, err);

    *out = json_string_value(value);
    return true;
}

bool json_read_u32(const json_t *object, const char *key, uint32_t low, uint32_t high,
                   uint32_t *out, Error *err) {
    const json_t *value = json_member(object, key);
    if (!value) return true;
    if (!json_is_number(value)) return wrong_type(key, "a whole number", value, err);

    double number = json_number_value(value);
    if (number != floor(number) || number < low || number > high)
        return fail(err, "'%s' must be a whole number from %u to %u, not %.15g", key, low, high,
                    number);

    *out = (uint32_t)number;
    return true;
}

bool json_read_float(const json_t *object, const char *key, double low, double high, float *out,
                     Error *err) {
    const json_t *value = json_member(object, key);
    if (!value) return true;
    if (!json_is_number(value)) return wrong_type(key, "a number", value, err);

    double number = json_number_value(value);
    if (number < low || number > high)
        return fail(err, "'%s' must be from %g to %g, not %g", key, low, high, number);

    *out = (float)number;
    return true;
}
