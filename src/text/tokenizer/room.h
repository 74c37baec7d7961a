/* room.h: the workspace of one encoding, used from both ends.
 * Ids pile up at the bottom and rewritten texts at the top; between them is scratch. */
#ifndef SNUG_TEXT_TOKENIZER_ROOM_H
#define SNUG_TEXT_TOKENIZER_ROOM_H

#include "base/arena.h"
#include "base/buffer.h"

typedef struct Room {
    uint32_t *ids;
    size_t id_count;
    char *top; /* Save and restore it to free the texts kept in between. */
} Room;

/* Over all that `arena` has left, without taking it. */
Room room_over(Arena *arena);

/* Scratch lasts until an id is added or a text is kept. */
static inline uint32_t *room_scratch(const Room *room) {
    return room->ids + room->id_count;
}

static inline size_t room_scratch_bytes(const Room *room) {
    return (size_t)(room->top - (char *)room_scratch(room));
}

/* Sets the error, and returns false. */
static inline bool room_is_full(Error *err) {
    return fail_as(err, ERROR_NO_ROOM,
                   "the text is too long to tokenize in the memory set aside; send a shorter one");
}

static inline bool room_add_id(Room *room, uint32_t id, Error *err) {
    if (room_scratch_bytes(room) < sizeof id) return room_is_full(err);

    room->ids[room->id_count++] = id;
    return true;
}

/* Copies a text to the top. It may lie in the scratch. */
char *room_keep(Room *room, Text text, Error *err);

/* For a text of unknown length: write it to a draft in the scratch, then keep that. */
Buffer room_draft(const Room *room);
bool room_keep_draft(Room *room, const Buffer *draft, Text *kept, Error *err);

#endif
