#include "text/chat_template.h"

#include <time.h>

#include "base/file.h"
#include "base/gguf_reader.h"
#include "base/utf8.h"
#include "text/jinja/jinja.h"
#include "text/tokenizer/gguf/gguf.h"

#define STORAGE_BYTES (1 * MIB)
#define TEMPLATE_FILE_BYTES_MAX (1 * MIB)

typedef struct SpecialToken {
    Text name;
    Text content;
    const struct SpecialToken *next;
} SpecialToken;

struct ChatTemplate {
    Arena storage; /* Holds everything below. */
    const JinjaTemplate *usual;
    const JinjaTemplate *for_tools;
    const SpecialToken *tokens;
    ReplyFormat reply_format;
};

ChatTemplate *chat_template_layout(Arena *arena) {
    ChatTemplate *template = arena_take(arena, 1, sizeof *template);
    Arena storage = arena_take_arena(arena, STORAGE_BYTES);

    if (template) *template = (ChatTemplate){.storage = storage};
    return template;
}

static const SpecialToken *find_token(const ChatTemplate *template, Text name) {
    const SpecialToken *token = template->tokens;
    while (token && !text_equals(token->name, name)) token = token->next;
    return token;
}

/* `entry` is a string, or an object with the string as its "content". Others are passed over, as
 * settings such as add_bos_token share the suffix. */
static bool keep_token(ChatTemplate *template, Text name, const json_t *entry, Error *err) {
    if (json_is_object(entry)) entry = json_member(entry, "content");
    if (!json_is_string(entry) || find_token(template, name)) return true;

    Text content = json_text(entry);
    SpecialToken *token =
        arena_try_take(&template->storage, sizeof *token + name.length + content.length, 1);
    if (!token) return fail(err, "the special tokens are too large; is it the right file?");

    char *bytes = (char *)(token + 1);
    token->name = (Text){memcpy(bytes, name.data, name.length), name.length};
    token->content =
        (Text){memcpy(bytes + name.length, content.data, content.length), content.length};
    token->next = template->tokens;
    template->tokens = token;
    return true;
}

static bool is_token_name(Text name) {
    size_t suffix = strlen("_token");
    return name.length > suffix && text_is(text_after(name, name.length - suffix), "_token");
}

static bool keep_tokens(ChatTemplate *template, json_t *file, Error *err) {
    const char *key;
    json_t *entry;

    json_object_foreach (json_member(file, "extra_special_tokens"), key, entry)
        if (!keep_token(template, text_of(key), entry, err)) return false;

    json_object_foreach (file, key, entry)
        if (is_token_name(text_of(key)) && !keep_token(template, text_of(key), entry, err))
            return false;
    return true;
}

/* Keeps the special tokens that a file names, and gives its tree: NULL where there is no path. */
static bool load_tokens(ChatTemplate *template, const char *path, Arena *workspace, json_t **file,
                        Error *err) {
    *file = NULL;
    if (!path) return true;

    if (file_is_gguf(path)) {
        *file = gguf_tokenizer_config(path, workspace, err);
    } else {
        Text contents;
        if (!file_read(path, SIZE_MAX, workspace, &contents, err)) return false;
        *file = json_parse(contents, workspace, err);
    }

    if (!*file) return fail_in(err, "%s", path);
    if (!json_is_object(*file))
        return fail(err, "%s holds %s, not an object; download it again", path, json_kind(*file));

    return keep_tokens(template, *file, err) || fail_in(err, "%s", path);
}

static bool compile(ChatTemplate *template, const char *path, Text source, Arena *workspace,
                    const JinjaTemplate **compiled, Error *err) {
    if (!utf8_skip_mark(&source, err)) return fail_in(err, "%s", path);
    if (source.length == 0) return true;

    template->reply_format = reply_format_of_template(source);

    *compiled = jinja_compile(source, &template->storage, workspace, err);
    return *compiled ||
           fail_as(err, err->kind, "the chat template in %s: %s; pass another with --chat-template",
                   path, err->message);
}

static bool load_jinja(ChatTemplate *template, const char *path, Arena *workspace, Error *err) {
    Text source;
    if (!file_read(path, TEMPLATE_FILE_BYTES_MAX, workspace, &source, err)) return false;

    /* Any text is a valid template, so this one would become every prompt. */
    if (file_is_lfs_pointer(source))
        return fail(err, "%s is a Git LFS pointer; run git lfs pull", path);

    return compile(template, path, source, workspace, &template->usual, err);
}

/* Templates by name are a list of {"name", "template"}, or in older files an object. */
static const json_t *find_named(const json_t *templates, const char *name) {
    const json_t *found = json_member(templates, name);

    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *entry = json_array_get(templates, i);
        if (text_is(json_text(json_member(entry, "name")), name))
            found = json_member(entry, "template");
    }
    return found;
}

static bool load_from_config(ChatTemplate *template, const char *path, const json_t *config,
                             Arena *workspace, Error *err) {
    const json_t *entry = json_member(config, "chat_template");
    if (!entry) return true;

    const json_t *usual = json_is_string(entry) ? entry : find_named(entry, "default");
    const json_t *for_tools = find_named(entry, "tool_use");

    if (!json_is_string(usual) && !json_is_string(for_tools))
        return fail(err,
                    "'chat_template' in %s is neither a string nor a list with a 'default' "
                    "template; pass one with --chat-template",
                    path);

    return compile(template, path, json_text(usual), workspace, &template->usual, err) &&
           compile(template, path, json_text(for_tools), workspace, &template->for_tools, err);
}

static bool load(ChatTemplate *template, const ChatTemplateFiles *files, Arena *workspace,
                 Error *err) {
    json_t *config;
    json_t *token_map;
    if (!load_tokens(template, files->tokenizer_config, workspace, &config, err) ||
        !load_tokens(template, files->special_tokens_map, workspace, &token_map, err))
        return false;

    if (files->override) {
        if (!load_jinja(template, files->override, workspace, err)) return false;
        return template->usual ||
               fail(err, "%s is empty; --chat-template takes a Jinja file", files->override);
    }

    if (files->jinja && !load_jinja(template, files->jinja, workspace, err)) return false;
    return template->usual ||
           load_from_config(template, files->tokenizer_config, config, workspace, err);
}

bool chat_template_load(ChatTemplate *template, const ChatTemplateFiles *files, Arena *workspace,
                        Error *err) {
    *template = (ChatTemplate){.storage = template->storage};
    template->storage.used = 0;

    /* The C library allocates when it first reads the time zone, which strftime_now needs. */
    tzset();

    size_t mark = workspace->used;
    bool done = load(template, files, workspace, err);
    workspace->used = mark;
    return done;
}

bool chat_template_exists(const ChatTemplate *template) {
    return template->usual || template->for_tools;
}

ReplyFormat chat_template_reply_format(const ChatTemplate *template) {
    return template->reply_format;
}

Text chat_template_eos_token(const ChatTemplate *template) {
    const SpecialToken *token = find_token(template, text_of("eos_token"));
    return token ? token->content : text_of("");
}

typedef struct Variables {
    const ChatTemplate *template;
    const Conversation *conversation;
} Variables;

static const json_t *find_json(const Conversation *conversation, Text name) {
    if (text_is(name, "messages")) return conversation->messages;
    if (text_is(name, "tools")) return conversation->tools ? conversation->tools : json_null();
    if (text_is(name, "add_generation_prompt"))
        return json_boolean(conversation->add_generation_prompt);

    const json_t *given = json_object_getn(conversation->variables, name.data, name.length);
    return !given && text_is(name, "documents") ? json_null() : given;
}

static bool find_variable(const void *source, JinjaVariable *variable) {
    const Variables *variables = source;

    variable->json = find_json(variables->conversation, variable->name);
    if (variable->json) return true;

    const SpecialToken *token = find_token(variables->template, variable->name);
    if (token) variable->text = token->content;
    return token != NULL;
}

bool chat_template_render(const ChatTemplate *template, const Conversation *conversation,
                          Arena *workspace, Text *prompt, Error *err) {
    const JinjaTemplate *chosen =
        conversation->tools && template->for_tools ? template->for_tools : template->usual;

    if (!chosen)
        return fail_as(err, ERROR_USAGE,
                       "the model has no chat template%s; pass one with --chat-template",
                       template->for_tools ? " for a conversation without tools" : "");

    Variables variables = {template, conversation};
    return jinja_render(chosen, (JinjaContext){find_variable, &variables}, workspace, prompt, err);
}
