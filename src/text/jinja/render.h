/* render.h: the state of one rendering, and the bounds on it. */
#ifndef SNUG_TEXT_JINJA_RENDER_H
#define SNUG_TEXT_JINJA_RENDER_H

#include <setjmp.h>

#include "text/jinja/heap.h"
#include "text/jinja/syntax.h"

/* Statements, expressions and containers inside one another. This is what bounds the stack. */
#define RENDER_DEPTH_MAX 800

/* A step is about the work of one node of the tree. Input earns more, so that any size of it can
 * be passed over some dozens of times. */
#ifdef SNUG_FUZZING
#define RENDER_STEPS 100000 /* Or a fuzzer spends its time in loops that are known to end. */
#else
#define RENDER_STEPS 100000000
#endif
#define RENDER_STEPS_PER_INPUT_BYTE 16

typedef struct Binding Binding;
typedef struct Loop Loop;
typedef struct Scope Scope;

struct Render {
    Heap heap;
    size_t steps_left;
    uint32_t depth;
    uint32_t line;

    Value *context; /* By symbol. */
    Scope *scope;
    Loop *loop;
    Binding *spare_bindings;
    uint32_t last_serial;
    size_t changes; /* Counts whatever a loop's iteration can leave behind, except output. */

    Error *err;
    jmp_buf escape;
};

/* Says which line failed. */
_Noreturn void render_fail(Render *render, const char *format, ...) PRINTF_LIKE(2);

/* With a message that stands alone. */
_Noreturn void render_fail_as(Render *render, ErrorKind kind, const char *format, ...)
    PRINTF_LIKE(3);

_Noreturn void render_out_of_steps(Render *render);
_Noreturn void render_too_deep(Render *render);

static inline void render_spend(Render *render, size_t steps) {
    if (steps > render->steps_left) render_out_of_steps(render);
    render->steps_left -= steps;
}

/* For a simple loop over bytes. */
static inline void render_spend_scan(Render *render, size_t bytes) {
    render_spend(render, 1 + bytes / 4);
}

/* For memcpy or memcmp. */
static inline void render_spend_copy(Render *render, size_t bytes) {
    render_spend(render, 1 + bytes / 32);
}

/* Every recursion goes between these two. */
static inline void render_descend(Render *render) {
    render_spend(render, 1);
    if (++render->depth > RENDER_DEPTH_MAX) render_too_deep(render);
}

static inline void render_ascend(Render *render) {
    render->depth--;
}

#endif
