/* Parts: a Jinja template, a JSON object of its variables, and a tokenizer_config.json.
 * With the last, the template is loaded from files and rendered as a conversation's is. */
#include "base/utf8.h"
#include "fuzz/fuzz.h"
#include "text/chat_template.h"
#include "text/jinja/jinja.h"

static Arena memory;
static const json_t *usual_variables;

void fuzz_start(void) {
    static Arena kept;
    static const char variables[] =
        "{\"text\": \"Grüße 🙂 an die Welt\", \"numbers\": [3, 1, -4, 1.5, "
        "9223372036854775807],"
        " \"people\": [{\"name\": \"Zoë\", \"age\": 30, \"pets\": [\"cat\"]},"
        "   {\"name\": \"al\", \"age\": 25, \"pets\": []}, {\"name\": \"Bo\", \"age\": 30}],"
        " \"messages\": [{\"role\": \"system\", \"content\": \"Be brief.\"},"
        "   {\"role\": \"user\", \"content\": \"Hi\"}]}";

    Error err;
    Arena arena = fuzz_arena(&kept, 64 * KIB);
    usual_variables = json_parse(text_of(variables), &arena, &err);
    CHECK(usual_variables);
}

static bool find_variable(const void *given, JinjaVariable *variable) {
    Text name = variable->name;
    variable->json = json_object_getn(given, name.data, name.length);
    if (!variable->json) variable->json = json_object_getn(usual_variables, name.data, name.length);
    return variable->json != NULL;
}

static bool render_bare(Text source, const json_t *variables, Arena *arena, Text *output,
                        Error *err) {
    Arena storage = arena_take_arena(arena, 256 * KIB);
    size_t mark = arena->used;

    const JinjaTemplate *template = jinja_compile(fuzz_copy(source, arena), &storage, arena, err);
    arena->used = mark;
    return template &&
           jinja_render(template, (JinjaContext){find_variable, variables}, arena, output, err);
}

static bool render_chat(Text source, const json_t *variables, Text settings, Arena *arena,
                        Text *output, Error *err) {
    static Arena template_memory;
    Arena storage = fuzz_arena(&template_memory, 4 * MIB);
    ChatTemplate *template = chat_template_layout(&storage);

    Path jinja = fuzz_file("chat_template.jinja", source);
    Path config = fuzz_file("tokenizer_config.json", settings);
    ChatTemplateFiles files = {.jinja = source.length > 0 ? jinja.text : NULL,
                               .tokenizer_config = config.text,
                               .special_tokens_map = config.text};

    if (!chat_template_load(template, &files, arena, err)) return false;
    if (!chat_template_exists(template)) return fail(err, "no template");
    fuzz_touch(chat_template_eos_token(template));

    Conversation conversation = {json_member(usual_variables, "messages"),
                                 json_member(variables, "tools"),
                                 json_is_object(variables) ? variables : NULL, true};
    return chat_template_render(template, &conversation, arena, output, err);
}

bool fuzz_one(Text input) {
    Text source = fuzz_part(&input);
    Text given = fuzz_part(&input);
    Error err = {0};
    Text output;

    Arena arena = fuzz_arena(&memory, 2 * MIB);
    Arena trees = arena_take_arena(&arena, 128 * KIB);
    const json_t *variables = given.length > 0 ? json_parse(given, &trees, &err) : NULL;

    if (input.length > 0 ? !render_chat(source, variables, input, &arena, &output, &err)
                         : !render_bare(source, variables, &arena, &output, &err))
        return fuzz_refused(&err);

    CHECK(utf8_is_valid(output) && output.data[output.length] == '\0');
    return true;
}
