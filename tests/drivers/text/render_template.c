/* render_template.c: one JSON request a line in, one JSON answer a line out.
 *
 * In:  "files" (paths, as in ChatTemplateFiles; left out to keep the last template), "messages",
 *      "tools", "variables", "add_generation_prompt" and "workspace_bytes".
 * Out: "prompt" and "eos_token", or "error", "kind" and "stage".
 *
 * It runs on a thread with just the stack that the header asks for. */
#include <stdio.h>
#include <stdlib.h>

#include "base/os.h"
#include "text/chat_template.h"

#define WORKSPACE_BYTES (15 * MIB)

static const char *path_in(const json_t *files, const char *key) {
    return json_string_value(json_member(files, key));
}

static json_t *describe_error(const char *stage, const Error *err) {
    static const char *const kinds[] = {
        [ERROR_FAILED] = "failed", [ERROR_USAGE] = "usage", [ERROR_NO_ROOM] = "no_room"};

    return json_pack("{s:s, s:s, s:o}", "stage", stage, "kind", kinds[err->kind], "error",
                     json_string_nocheck(err->message));
}

static json_t *answer(ChatTemplate *template, const json_t *request, Arena *workspace) {
    Error err;
    const json_t *paths = json_member(request, "files");
    ChatTemplateFiles files = {
        .override = path_in(paths, "override"),
        .jinja = path_in(paths, "jinja"),
        .tokenizer_config = path_in(paths, "tokenizer_config"),
        .special_tokens_map = path_in(paths, "special_tokens_map"),
    };
    if (paths && !chat_template_load(template, &files, workspace, &err))
        return describe_error("load", &err);

    Conversation conversation = {
        .messages = json_member(request, "messages"),
        .tools = json_member(request, "tools"),
        .variables = json_member(request, "variables"),
        .add_generation_prompt = json_is_true(json_member(request, "add_generation_prompt")),
    };
    Text prompt;
    if (!chat_template_render(template, &conversation, workspace, &prompt, &err))
        return describe_error("render", &err);

    Text eos = chat_template_eos_token(template);
    return json_pack("{s:s%, s:s%}", "prompt", prompt.data, prompt.length, "eos_token", eos.data,
                     eos.length);
}

static void answer_line(ChatTemplate *template, Text line) {
    Error err;
    json_t *request = json_parse(line, NULL, &err);
    CHECK(request);

    uint32_t bytes = WORKSPACE_BYTES;
    CHECK(json_read_u32(request, "workspace_bytes", 1, UINT32_MAX, &bytes, &err));
    Arena workspace = {.base = malloc(bytes), .size = bytes};
    CHECK(workspace.base);

    json_t *reply = answer(template, request, &workspace);
    CHECK(json_dumpf(reply, stdout, JSON_COMPACT) == 0);
    putchar('\n');
    fflush(stdout);

    json_decref(reply);
    json_decref(request);
    free(workspace.base);
}

static void *answer_lines(void *template) {
    char *line = NULL;
    size_t capacity = 0;

    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;)
        answer_line(template, (Text){line, (size_t)length});

    free(line);
    return NULL;
}

int main(void) {
    Error err;
    Arena plan = {0};
    Arena memory;
    chat_template_layout(&plan);
    CHECK(arena_reserve(&memory, plan.used, &err));

    pthread_t thread;
    CHECK(os_thread_start(&thread, CHAT_TEMPLATE_STACK_BYTES, answer_lines,
                          chat_template_layout(&memory), &err));
    pthread_join(thread, NULL);
    return 0;
}
