/* items.h: the transcript's items as the Responses API spells them. */
#ifndef SNUG_SERVER_RESPONSES_ITEMS_H
#define SNUG_SERVER_RESPONSES_ITEMS_H

#include "server/chat/transcript.h"
#include "server/responses/tools.h"

/* A stream gives each item five times, in this order. An answer that is whole has only the last. */
typedef enum ItemForm {
    FORM_DELTAS,
    FORM_TEXT_DONE,
    FORM_PART_DONE,
    FORM_ITEM_DONE,
    FORM_IN_OUTPUT,
} ItemForm;

typedef struct ItemType ItemType;

/* Zero all but the first two to start. */
typedef struct ItemWriter {
    const Transcript *transcript;
    ToolNames tool_names;
    uint32_t sequence_number;

    const ItemType *type; /* Of the item that began last. */
    uint32_t index;
    InputReader input;
} ItemWriter;

/* For an event of an item. */
void items_write(ItemWriter *items, ItemForm form, const TranscriptEvent *event, JsonWriter *json);

/* The form that the item that has just ended is given in next, or FORM_DELTAS after its last. */
ItemForm items_next_form(const ItemWriter *items, ItemForm form);

/* Adds nothing to the item that is growing. */
void items_write_empty_delta(ItemWriter *items, JsonWriter *json);

/* An event with the next sequence number. */
void items_begin_event(ItemWriter *items, const char *type, JsonWriter *json);

#endif
