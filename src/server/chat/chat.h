/* chat.h: the one form of a conversation, which every API's request is translated to.
 * Messages and tools are as OpenAI's chat API has them, since that is what templates read. */
#ifndef SNUG_SERVER_CHAT_CHAT_H
#define SNUG_SERVER_CHAT_CHAT_H

#include "base/json.h"

typedef enum ToolChoice {
    TOOLS_AUTO,
    TOOLS_NONE,
    TOOLS_REQUIRED,
} ToolChoice;

typedef enum Thinking {
    THINKING_AS_TEMPLATE,
    THINKING_ON,
    THINKING_OFF,
} Thinking;

typedef struct JsonFormat {
    bool is_wanted;
    const json_t *schema; /* NULL for any object. */
} JsonFormat;

typedef struct Chat {
    json_t *messages;
    bool continues_last; /* The model goes on with the last message, and begins no new one. */

    json_t *tools; /* May be NULL. */
    ToolChoice tool_choice;
    const char *tool_name; /* The one that is required, or NULL for any. */
    bool allows_one_call;

    JsonFormat json;
    Thinking thinking;
    const char *effort; /* "low" and so on, or NULL. */
} Chat;

/* For APIs whose history is a list of parts. A part joins the last message if that has its role.
 * They allocate, so they are for use inside json_with_arena. */
void chat_add_text(Chat *chat, const char *role, Text text);
void chat_add_reasoning(Chat *chat, Text text);
void chat_add_call(Chat *chat, Text id, Text name, json_t *arguments);
void chat_add_result(Chat *chat, Text call_id, json_t *content);
void chat_add_tool(Chat *chat, Text name, Text description, json_t *parameters, bool is_strict);

/* "auto", "none", or `required`, which is the API's word for it. */
bool chat_choose_tools(Chat *chat, Text word, const char *required, Error *err);

/* `choice` has the tool's "name". */
bool chat_require_tool(Chat *chat, const json_t *choice, Error *err);

/* `format` has a "type" of text, json_object or json_schema, and may be NULL. The "schema" is in
 * it, or in its "json_schema". `name` is for messages. */
bool json_format_read(const json_t *format, const char *name, JsonFormat *json, Error *err);

/* For a kind of content that no model here can read, such as an image. */
static inline bool chat_refuse_content(Text type, Error *err) {
    if (type.length == 0) return fail(err, "each part of the content needs a 'type'");
    return fail(err, "content of type '%.40s' is not supported; send only text", type.data);
}

/* A string that must be there. */
bool chat_read_text(const json_t *object, const char *key, Text *text, Error *err);

/* An object or an array that may be absent. */
bool chat_read_object(const json_t *object, const char *key, json_t **member, Error *err);
bool chat_read_array(const json_t *object, const char *key, json_t **member, Error *err);

/* These allocate. An empty string is joined without its separator. */
json_t *chat_string(Text text);
json_t *chat_joined(Text first, const char *separator, Text second);
json_t *chat_joined_all(const json_t *strings, const char *separator);

#endif
