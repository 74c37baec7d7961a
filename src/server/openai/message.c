#include "server/openai/message.h"

static bool has_written(const Message *message, ItemKind kind) {
    return message->written & 1U << kind;
}

static void begin_message(Message *message, JsonWriter *json) {
    json_begin_object(json, message->streams ? "delta" : "message");
    if (!message->has_role) json_put_string(json, "role", "assistant");

    message->has_role = true;
    message->is_open = true;
    message->written = 0;
}

static void end_field(Message *message, JsonWriter *json) {
    if (message->is_in_field)
        (message->field == ITEM_CALL ? json_end_array : json_end_string)(json);
    message->is_in_field = false;
}

static void begin_field(Message *message, ItemKind kind, JsonWriter *json) {
    end_field(message, json);

    if (kind == ITEM_CALL)
        json_begin_array(json, "tool_calls");
    else
        json_begin_string(json, kind == ITEM_TEXT ? "content" : "reasoning_content");

    message->is_in_field = true;
    message->field = kind;
    message->written |= 1U << kind;
}

static void end_message(Message *message, JsonWriter *json) {
    end_field(message, json);

    if (message->streams ? message->written == 0 : !has_written(message, ITEM_TEXT))
        json_put_string(json, "content", has_written(message, ITEM_CALL) ? NULL : "");

    json_end_object(json);
    message->is_open = false;
}

static void begin_call(const Message *message, const TranscriptEvent *event, JsonWriter *json) {
    json_begin_object(json, NULL);
    if (message->streams) json_put_int(json, "index", event->call);
    json_put_string(json, "id", transcript_id(message->transcript, "call", event->item).text);
    json_put_string(json, "type", "function");

    json_begin_object(json, "function");
    json_put_text(json, "name", event->text);
    json_begin_string(json, "arguments");
}

static void write_event(const Message *message, const TranscriptEvent *event, JsonWriter *json) {
    if (event->step == ITEM_GROWS) {
        json_continue_string(json, event->text);
    } else if (event->step == ITEM_BEGINS) {
        begin_call(message, event, json);
    } else {
        json_end_string(json);
        json_end_object(json);
        json_end_object(json);
    }
}

/* Whether the event's field is open, or could be opened. */
static bool enter_field(Message *message, ItemKind kind, JsonWriter *json) {
    if (message->is_in_field && message->field == kind) return true;
    if (has_written(message, kind)) return false;

    if (message->is_in_field && !message->streams) {
        message->needs_another_reading = true;
        return false;
    }

    begin_field(message, kind, json);
    return true;
}

static bool end_reading(Message *message, JsonWriter *json) {
    if (!message->needs_another_reading) {
        end_message(message, json);
        return true;
    }

    end_field(message, json);
    transcript_rewind(message->transcript, 0);
    message->needs_another_reading = false;
    return false;
}

bool message_write(Message *message, JsonWriter *json) {
    if (!message->is_open) begin_message(message, json);

    TranscriptEvent event =
        message->has_held ? message->held : transcript_next(message->transcript);
    message->has_held = false;

    if (event.step > ITEM_ENDS) return end_reading(message, json);
    if (event.step != ITEM_GROWS && event.kind != ITEM_CALL) return false;

    if (enter_field(message, event.kind, json)) {
        write_event(message, &event, json);
    } else if (message->streams) {
        message->held = event;
        message->has_held = true;
        end_message(message, json);
    }
    return !message->is_open;
}
