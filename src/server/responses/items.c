#include "server/responses/items.h"

#include "server/sse.h"

struct ItemType {
    const char *name;
    const char *id_prefix;
    const char *part;  /* The type of its one content part, or NULL for a call. */
    const char *field; /* That holds its text. */
    const char *delta_event;
    const char *done_event;
};

static const ItemType reasoning = {
    "reasoning",
    "rs",
    "reasoning_text",
    "text",
    "response.reasoning_text.delta",
    "response.reasoning_text.done",
};
static const ItemType message = {
    "message",
    "msg",
    "output_text",
    "text",
    "response.output_text.delta",
    "response.output_text.done",
};
static const ItemType function_call = {
    "function_call",
    "fc",
    NULL,
    "arguments",
    "response.function_call_arguments.delta",
    "response.function_call_arguments.done",
};

/* Its text is cut out of JSON and cannot be split anywhere, so it comes whole in one delta. */
static const ItemType custom_call = {
    "custom_tool_call",
    "ctc",
    NULL,
    "input",
    "response.custom_tool_call_input.delta",
    "response.custom_tool_call_input.done",
};

void items_begin_event(ItemWriter *items, const char *type, JsonWriter *json) {
    sse_begin_event(json, type);
    json_put_int(json, "sequence_number", items->sequence_number++);
}

static Id item_id(const ItemWriter *items) {
    return transcript_id(items->transcript, items->type->id_prefix, items->index);
}

static void begin_item_event(ItemWriter *items, const char *type, JsonWriter *json) {
    items_begin_event(items, type, json);
    json_put_int(json, "output_index", items->index);
}

static void begin_content_event(ItemWriter *items, const char *type, JsonWriter *json) {
    begin_item_event(items, type, json);
    json_put_string(json, "item_id", item_id(items).text);
    if (items->type->part) json_put_int(json, "content_index", 0);
}

static void put_empty_array(JsonWriter *json, const char *key) {
    json_begin_array(json, key);
    json_end_array(json);
}

/* Each `begin` below leaves a string open, which its `end` closes. */

static void begin_text_event(ItemWriter *items, const char *type, const char *field,
                             JsonWriter *json) {
    begin_content_event(items, type, json);
    if (items->type == &message) put_empty_array(json, "logprobs");
    json_begin_string(json, field);
}

static void end_text_event(JsonWriter *json) {
    json_end_string(json);
    sse_end_event(json);
}

static void begin_part(const ItemType *type, const char *key, JsonWriter *json) {
    json_begin_object(json, key);
    json_put_string(json, "type", type->part);
    if (type == &message) put_empty_array(json, "annotations");
    json_begin_string(json, type->field);
}

static void end_part(JsonWriter *json) {
    json_end_string(json);
    json_end_object(json);
}

static void put_call(const ItemWriter *items, Text function, JsonWriter *json) {
    ToolName tool = tool_names_find(items->tool_names, function);

    json_put_string(json, "call_id", transcript_id(items->transcript, "call", items->index).text);
    json_put_text(json, "name", tool.name);
    if (tool.space.length > 0) json_put_text(json, "namespace", tool.space);
}

/* An item that is only announced has no part yet. */
static void begin_item(const ItemWriter *items, const TranscriptEvent *event, const char *key,
                       bool has_part, JsonWriter *json) {
    const ItemType *type = items->type;
    json_begin_object(json, key);
    json_put_string(json, "id", item_id(items).text);
    json_put_string(json, "type", type->name);

    if (type == &message) json_put_string(json, "role", "assistant");
    if (type == &reasoning) put_empty_array(json, "summary");

    if (!type->part) {
        put_call(items, event->text, json);
        json_begin_string(json, type->field);
        return;
    }

    json_begin_array(json, "content");
    if (has_part) begin_part(type, NULL, json);
}

static void end_item(const ItemType *type, bool has_part, const char *status, JsonWriter *json) {
    if (type->part && has_part) end_part(json);
    (type->part ? json_end_array : json_end_string)(json);

    json_put_string(json, "status", status);
    json_end_object(json);
}

static void announce(ItemWriter *items, const TranscriptEvent *event, JsonWriter *json) {
    const ItemType *type = items->type;

    begin_item_event(items, "response.output_item.added", json);
    begin_item(items, event, "item", false, json);
    end_item(type, false, "in_progress", json);
    sse_end_event(json);

    if (type == &custom_call) begin_text_event(items, type->delta_event, "delta", json);
    if (!type->part) return;

    begin_content_event(items, "response.content_part.added", json);
    begin_part(type, "part", json);
    end_part(json);
    sse_end_event(json);
}

static const ItemType *type_of(const ItemWriter *items, const TranscriptEvent *event) {
    if (event->kind != ITEM_CALL) return event->kind == ITEM_TEXT ? &message : &reasoning;
    return tool_names_find(items->tool_names, event->text).is_custom ? &custom_call
                                                                     : &function_call;
}

static void write_beginning(ItemWriter *items, ItemForm form, const TranscriptEvent *event,
                            JsonWriter *json) {
    const ItemType *type = items->type = type_of(items, event);
    items->index = event->item;
    items->input = (InputReader){0};

    switch (form) {
    case FORM_DELTAS: announce(items, event, json); break;
    case FORM_TEXT_DONE: begin_text_event(items, type->done_event, type->field, json); break;
    case FORM_PART_DONE:
        begin_content_event(items, "response.content_part.done", json);
        begin_part(type, "part", json);
        break;
    case FORM_ITEM_DONE:
        begin_item_event(items, "response.output_item.done", json);
        begin_item(items, event, "item", true, json);
        break;
    case FORM_IN_OUTPUT: begin_item(items, event, NULL, true, json); break;
    }
}

static void write_text(ItemWriter *items, ItemForm form, Text text, JsonWriter *json) {
    if (items->type == &custom_call) {
        buffer_add(json->out, input_reader_push(&items->input, text));
        return;
    }

    if (form == FORM_DELTAS) begin_text_event(items, items->type->delta_event, "delta", json);
    json_continue_string(json, text);
    if (form == FORM_DELTAS) end_text_event(json);
}

static void write_ending(const ItemType *type, ItemForm form, const TranscriptEvent *event,
                         JsonWriter *json) {
    const char *status = event->is_cut_off ? "incomplete" : "completed";

    switch (form) {
    case FORM_DELTAS:
        if (type == &custom_call) end_text_event(json);
        break;
    case FORM_TEXT_DONE: end_text_event(json); break;
    case FORM_PART_DONE:
        end_part(json);
        sse_end_event(json);
        break;
    case FORM_ITEM_DONE:
        end_item(type, true, status, json);
        sse_end_event(json);
        break;
    case FORM_IN_OUTPUT: end_item(type, true, status, json); break;
    }
}

void items_write(ItemWriter *items, ItemForm form, const TranscriptEvent *event, JsonWriter *json) {
    if (event->step == ITEM_BEGINS)
        write_beginning(items, form, event, json);
    else if (event->step == ITEM_GROWS)
        write_text(items, form, event->text, json);
    else
        write_ending(items->type, form, event, json);
}

ItemForm items_next_form(const ItemWriter *items, ItemForm form) {
    switch (form) {
    case FORM_DELTAS: return FORM_TEXT_DONE;
    case FORM_TEXT_DONE: return items->type->part ? FORM_PART_DONE : FORM_ITEM_DONE;
    case FORM_PART_DONE: return FORM_ITEM_DONE;
    default: return FORM_DELTAS;
    }
}

void items_write_empty_delta(ItemWriter *items, JsonWriter *json) {
    write_text(items, FORM_DELTAS, text_of(""), json);
}
