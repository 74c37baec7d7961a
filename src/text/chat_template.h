/* chat_template.h: a model's Jinja chat template, rendered as transformers renders it. */
#ifndef SNUG_TEXT_CHAT_TEMPLATE_H
#define SNUG_TEXT_CHAT_TEMPLATE_H

#include "base/json.h"
#include "text/reply/format.h"

typedef struct ChatTemplate ChatTemplate;

/* Any of these may be NULL. The first that holds a template wins. */
typedef struct ChatTemplateFiles {
    const char *override;           /* --chat-template */
    const char *jinja;              /* chat_template.jinja */
    const char *tokenizer_config;   /* tokenizer_config.json or a GGUF file, with special tokens */
    const char *special_tokens_map; /* special_tokens_map.json, for those it leaves out */
} ChatTemplateFiles;

typedef struct Conversation {
    const json_t *messages;
    const json_t *tools;     /* NULL for none. */
    const json_t *variables; /* An object of further template variables, or NULL. */
    bool add_generation_prompt;
} Conversation;

/* A fixed size, so that a plan never reads the files. NULL while the arena is measuring. */
ChatTemplate *chat_template_layout(Arena *arena);

/* Finding no template is not an error. Nothing in `workspace` is used afterwards. */
bool chat_template_load(ChatTemplate *template, const ChatTemplateFiles *files, Arena *workspace,
                        Error *err);

bool chat_template_exists(const ChatTemplate *template);

/* How the model marks reasoning and calls. Where there are two templates, that for tools tells. */
ReplyFormat chat_template_reply_format(const ChatTemplate *template);

/* The tokenizer files' eos_token, or empty. */
Text chat_template_eos_token(const ChatTemplate *template);

/* The prompt goes to `workspace`, and is all that stays there. ERROR_NO_ROOM when the workspace is
 * too small. Allocates nowhere else, and needs CHAT_TEMPLATE_STACK_BYTES of stack at most. */
bool chat_template_render(const ChatTemplate *template, const Conversation *conversation,
                          Arena *workspace, Text *prompt, Error *err);

#define CHAT_TEMPLATE_STACK_BYTES (1 * MIB)

#endif
