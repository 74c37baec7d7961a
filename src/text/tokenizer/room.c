#include "text/tokenizer/room.h"

#include "base/poison.h"

Room room_over(Arena *arena) {
    size_t bytes = arena_room(arena);
    uint8_t *start = bytes > 0 ? arena_try_take(arena, 0, 1) : arena->base;
    UNPOISON(start, bytes);
    return (Room){.ids = (uint32_t *)start, .top = (char *)start + bytes};
}

char *room_keep(Room *room, Text text, Error *err) {
    if (text.length > room_scratch_bytes(room)) {
        room_is_full(err);
        return NULL;
    }

    room->top -= text.length;
    return memmove(room->top, text.data, text.length);
}

Buffer room_draft(const Room *room) {
    /* A Buffer needs a byte for its NUL. */
    static _Thread_local char nothing[1];
    size_t bytes = room_scratch_bytes(room);
    return bytes > 0 ? buffer_over((char *)room_scratch(room), bytes) : buffer_over(nothing, 1);
}

bool room_keep_draft(Room *room, const Buffer *draft, Text *kept, Error *err) {
    if (draft->overflowed) return room_is_full(err);

    *kept = (Text){room_keep(room, buffer_text(draft), err), draft->length};
    return kept->data != NULL;
}
