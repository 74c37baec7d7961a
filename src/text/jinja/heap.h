/* heap.h: the memory of one rendering.
 *
 * Output grows up from the bottom of the workspace, and blocks grow down from the top. A block is
 * counted by reference and reused once free. Each new one starts as a temporary, which holds it to
 * the end of the running statement, so only code that stores a value ever counts references. */
#ifndef SNUG_TEXT_JINJA_HEAP_H
#define SNUG_TEXT_JINJA_HEAP_H

#include "text/jinja/value.h"

#define BLOCK_CLASSES 27

/* Holds bytes or values, and has room for a power of two of values. Strings and lists are views of
 * a block, and one that ends where the block's contents end can be appended to in place. */
struct Block {
    uint32_t references;
    uint32_t used; /* Bytes. */
    uint8_t size_class;
    bool holds_values;
    Block *index; /* A large dict's hash table. */
    Block *next;  /* While free, or about to be. */
    Value contents[];
};

typedef struct Heap {
    char *output;
    size_t output_length;
    size_t bottom; /* Of the blocks, counted from `output`. */
    size_t size;

    Block *free[BLOCK_CLASSES];
    Block *temporaries; /* A stack of pointers. */
    size_t temporary_count;
} Heap;

void heap_open(Heap *heap, void *memory, size_t bytes);
void heap_close(Heap *heap);

/* Memory that is never given back. */
void *heap_carve(Render *render, size_t bytes);

/* An empty temporary. */
Block *block_new(Render *render, size_t bytes, bool holds_values);
void block_release(Render *render, Block *block);

static inline size_t block_capacity(const Block *block) {
    return sizeof(Value) << block->size_class;
}

static inline char *block_end(Block *block) {
    return (char *)block->contents + block->used;
}

/* Whether `bytes` more can be added in place to a view that stops at `end`. */
static inline bool block_can_extend(Block *block, const void *end, size_t bytes) {
    return block && end == block_end(block) && bytes <= block_capacity(block) - block->used;
}

static inline Value value_retain(Value value) {
    if (value.owner) value.owner->references++;
    return value;
}

static inline void value_release(Render *render, Value value) {
    if (value.owner) block_release(render, value.owner);
}

/* Replaces what a slot holds. */
void value_store(Render *render, Value *slot, Value value);

/* Makes a temporary of a value read from a slot that may change before the statement ends. */
Value value_hold(Render *render, Value value);

/* Releases the temporaries made since `temporary_count` was `mark`. */
void heap_release_temporaries(Render *render, size_t mark);

/* The output is also where strings are built: note its length, write, then take what is new. */
size_t output_mark(const Render *render);
void output_text(Render *render, Text text);
void output_string(Render *render, const char *string);
void output_character(Render *render, uint32_t code);
void output_repeat(Render *render, Text text, size_t count);
Value output_take(Render *render, size_t mark);

#endif
