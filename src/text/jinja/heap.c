#include "text/jinja/heap.h"

#include "base/poison.h"
#include "base/utf8.h"
#include "text/jinja/render.h"

#define TEMPORARIES_AT_FIRST 64

static _Noreturn void out_of_room(Render *render) {
    render_fail_as(render, ERROR_NO_ROOM,
                   "the chat template needs more than the %s set aside for it; shorten the "
                   "conversation",
                   size_text(render->heap.size).text);
}

/* The last byte is kept for a NUL after the output. */
static void expect_room(Render *render, size_t bytes) {
    if (bytes >= render->heap.bottom - render->heap.output_length) out_of_room(render);
}

void heap_open(Heap *heap, void *memory, size_t bytes) {
    *heap = (Heap){.output = memory, .bottom = bytes - bytes % _Alignof(Block), .size = bytes};
}

void heap_close(Heap *heap) {
    UNPOISON(heap->output + heap->bottom, heap->size - heap->bottom);
}

void *heap_carve(Render *render, size_t bytes) {
    bytes = round_up(bytes, _Alignof(Block));
    expect_room(render, bytes);

    render->heap.bottom -= bytes;
    return render->heap.output + render->heap.bottom;
}

static Block *take_block(Render *render, size_t bytes, bool holds_values) {
    uint8_t size_class = 0;
    while (sizeof(Value) << size_class < bytes)
        if (++size_class == BLOCK_CLASSES) out_of_room(render);

    Block *block = render->heap.free[size_class];
    if (block)
        render->heap.free[size_class] = block->next;
    else
        block = heap_carve(render, sizeof(Block) + (sizeof(Value) << size_class));

    *block = (Block){.references = 1, .size_class = size_class, .holds_values = holds_values};
    UNPOISON(block->contents, block_capacity(block));
    return block;
}

static void drop_reference(Block *block, Block **dying) {
    if (!block) return;

    CHECK(block->references > 0);
    if (--block->references > 0) return;

    block->next = *dying;
    *dying = block;
}

/* By a work list, as a template can nest lists deeper than the stack goes. */
void block_release(Render *render, Block *block) {
    Block *dying = NULL;
    drop_reference(block, &dying);

    while (dying) {
        Block *dead = dying;
        dying = dead->next;

        size_t count = dead->holds_values ? dead->used / sizeof(Value) : 0;
        for (size_t i = 0; i < count; i++) drop_reference(dead->contents[i].owner, &dying);
        drop_reference(dead->index, &dying);

        dead->next = render->heap.free[dead->size_class];
        render->heap.free[dead->size_class] = dead;
        POISON(dead->contents, block_capacity(dead)); /* Shows a mistake in counting. */
    }
}

static Block **temporaries(Heap *heap) {
    return (Block **)heap->temporaries->contents;
}

static void push_temporary(Render *render, Block *block) {
    Heap *heap = &render->heap;
    Block *old = heap->temporaries;
    size_t bytes = heap->temporary_count * sizeof(Block *);

    if (!old || bytes == block_capacity(old)) {
        size_t wanted = max_size(2 * bytes, TEMPORARIES_AT_FIRST * sizeof(Block *));
        heap->temporaries = take_block(render, wanted, false);
        if (old) memcpy(heap->temporaries->contents, old->contents, bytes);
        block_release(render, old);
    }
    temporaries(heap)[heap->temporary_count++] = block;
}

void heap_release_temporaries(Render *render, size_t mark) {
    Heap *heap = &render->heap;
    while (heap->temporary_count > mark)
        block_release(render, temporaries(heap)[--heap->temporary_count]);
}

Block *block_new(Render *render, size_t bytes, bool holds_values) {
    render_spend(render, 4);

    Block *block = take_block(render, bytes, holds_values);
    push_temporary(render, block);
    return block;
}

void value_store(Render *render, Value *slot, Value value) {
    Value old = *slot;
    *slot = value_retain(value);
    value_release(render, old);
}

Value value_hold(Render *render, Value value) {
    if (value.owner) push_temporary(render, value.owner);
    return value_retain(value);
}

size_t output_mark(const Render *render) {
    return render->heap.output_length;
}

void output_text(Render *render, Text text) {
    if (text.length == 0) return;

    expect_room(render, text.length);
    render_spend_copy(render, text.length);
    memcpy(render->heap.output + render->heap.output_length, text.data, text.length);
    render->heap.output_length += text.length;
}

void output_string(Render *render, const char *string) {
    output_text(render, text_of(string));
}

void output_character(Render *render, uint32_t code) {
    char bytes[UTF8_BYTES_MAX];
    output_text(render, (Text){bytes, utf8_encode(code, bytes)});
}

void output_repeat(Render *render, Text text, size_t count) {
    if (text.length == 0) return;

    expect_room(render, mul_sat(text.length, count));
    for (size_t i = 0; i < count; i++) output_text(render, text);
}

Value output_take(Render *render, size_t mark) {
    size_t length = render->heap.output_length - mark;
    if (length == 0) return literal_value("");

    Block *block = block_new(render, length, false);
    memcpy(block->contents, render->heap.output + mark, length);
    block->used = (uint32_t)length;
    render->heap.output_length = mark;

    Value string = string_value((Text){(const char *)block->contents, length});
    string.owner = block;
    return string;
}
