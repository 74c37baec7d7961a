/* flight.h: a step, with the memory that it is written in, from its building to its results.
 * Engine thread only. */
#ifndef SNUG_ENGINE_FLIGHT_H
#define SNUG_ENGINE_FLIGHT_H

#include "engine/sequence.h"

/* Whose a span is. The request stays until the step is back; the sequence may pass to another. */
typedef struct SpanOwner {
    Request *request;
    Sequence *sequence;
    uint32_t drafted;
} SpanOwner;

typedef struct Flight {
    Step step;
    SpanOwner *owners; /* By span. */
    double built_at;

    uint32_t *tokens;
    uint32_t *row_spans;
    Span *spans;
    Sample *samples;
    SlotCopy *restores;
    SlotCopy *saves;

    /* Copies of the spans' page tables, which change as later steps are built. NULL at depth 1. */
    uint32_t *tables;
    size_t tables_used;
} Flight;

Flight flight_layout(Arena *arena, EngineSizes sizes);

/* Makes it an empty step. */
void flight_begin(Flight *flight);

/* The next rows of `sequence`, and a sample for each that something is wanted of. */
void flight_add_span(Flight *flight, Sequence *sequence, uint32_t row_count);

void flight_add_masks(Flight *flight, const Ending *ending);

static inline Request *flight_request_of(const Flight *flight, const Sample *sample) {
    return flight->owners[flight->row_spans[sample->row]].request;
}

#endif
