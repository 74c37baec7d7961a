/* What the comparison with jinja2 cannot see: the arenas, and templates that are damaged. */
#include "unit/unit.h"

#include "text/jinja/jinja.h"

static const char SOURCE[] =
    "{% macro show(x, sep=', ') %}{{ x | tojson(sort_keys=true) ~ sep }}{{ caller() }}{% endmacro "
    "%}"
    "{% set ns = namespace(out='', seen=[]) %}{# note #}\n"
    "{% for m in messages[::-1] if m.role != 'x' %}"
    "  {%- set ns.out = ns.out + m['content'].split(' ')[-1] | upper %}"
    "  {%- set ns.seen = ns.seen + [(loop.revindex, m | dictsort | length)] %}"
    "  {%- call show(m) %}{{ '%03d|%s' % (loop.index, 1.5 * 2) }}{% endcall %}"
    "{% else %}none{% endfor %}"
    "{% filter title %} {{ ns.out }} {{ '{:>4}\\u00e9'.format(ns.seen | map('first') | sum) }}"
    "{% endfilter %}{% raw %}{{}}{% endraw %}";

static const char MESSAGES[] = "[{\"role\": \"user\", \"content\": \"a b\"},"
                               " {\"role\": \"tool\", \"content\": \"c\"}]";

/* As jinja2 renders it. */
static const char PROMPT[] = "{\"content\": \"c\", \"role\": \"tool\"}, 001|3.0"
                             "{\"content\": \"a b\", \"role\": \"user\"}, 002|3.0"
                             " Cb    3\xC3\xA9{{}}";

typedef struct Fixture {
    Arena storage;
    Arena workspace;
    json_t *messages;
    Error err;
} Fixture;

static int set_up(void **state) {
    static Fixture fixture;

    fixture = (Fixture){.storage = test_arena(MIB), .workspace = test_arena(MIB)};
    fixture.messages = json_parse(text_of(MESSAGES), NULL, &fixture.err);
    *state = &fixture;
    return 0;
}

static int tear_down(void **state) {
    Fixture *fixture = *state;

    json_decref(fixture->messages);
    arena_release(&fixture->storage);
    arena_release(&fixture->workspace);
    return 0;
}

static bool find_messages(const void *messages, JinjaVariable *variable) {
    variable->json = messages;
    return text_is(variable->name, "messages");
}

static bool compile_and_render(Fixture *fixture, Text source, Text *output) {
    fixture->storage.used = 0;
    fixture->workspace.used = 0;

    const JinjaTemplate *template =
        jinja_compile(source, &fixture->storage, &fixture->workspace, &fixture->err);
    assert_int_equal(fixture->workspace.used, 0);

    JinjaContext context = {find_messages, fixture->messages};
    return template && jinja_render(template, context, &fixture->workspace, output, &fixture->err);
}

static void test_only_the_output_stays_in_the_workspace(void **state) {
    Fixture *fixture = *state;
    Arena *workspace = &fixture->workspace;

    const JinjaTemplate *template =
        jinja_compile(text_of(SOURCE), &fixture->storage, workspace, &fixture->err);
    assert_ok(template, fixture->err);

    memset(workspace->base, '#', workspace->size);
    workspace->used = 32;

    Text output;
    JinjaContext context = {find_messages, fixture->messages};
    assert_ok(jinja_render(template, context, workspace, &output, &fixture->err), fixture->err);

    assert_string_equal(output.data, PROMPT);
    assert_int_equal(workspace->used, 32 + sizeof PROMPT);
    assert_int_equal(workspace->base[31], '#');
}

/* Grows one arena from nothing until the template renders, and checks each failure on the way. */
static void grow_until_it_fits(Fixture *fixture, Arena *arena) {
    Text output;

    for (arena->size = 0;; arena->size += 7) {
        arena->base[arena->size] = '#';
        bool done = compile_and_render(fixture, text_of(SOURCE), &output);

        assert_int_equal(arena->base[arena->size], '#');
        if (done) break;

        assert_that(fixture->err.kind == ERROR_NO_ROOM, "%s", fixture->err.message);
        assert_int_equal(fixture->workspace.used, 0);
    }

    assert_string_equal(output.data, PROMPT);
    arena->size = MIB;
}

static void test_every_small_arena_is_no_room(void **state) {
    Fixture *fixture = *state;

    grow_until_it_fits(fixture, &fixture->storage);
    grow_until_it_fits(fixture, &fixture->workspace);
}

static void test_damaged_templates_render_or_name_a_line(void **state) {
    Fixture *fixture = *state;
    uint64_t seed = 1;
    uint32_t length = sizeof SOURCE - 1;
    size_t rendered = 0;

    for (size_t round = 0; round < 20000; round++) {
        char source[sizeof SOURCE];
        memcpy(source, SOURCE, sizeof SOURCE);

        uint32_t count = 1 + random_below(&seed, 4);
        uint32_t to = random_below(&seed, length - count);
        memcpy(source + to, SOURCE + random_below(&seed, length - count), count);

        Text output;
        Text damaged = {source, round < length ? round : length};
        if (compile_and_render(fixture, damaged, &output))
            rendered++;
        else
            assert_contains(fixture->err.message, "line ");
    }
    assert_in_range(rendered, 1000, 19000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_the_output_stays_in_the_workspace),
        cmocka_unit_test(test_every_small_arena_is_no_room),
        cmocka_unit_test(test_damaged_templates_render_or_name_a_line),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
