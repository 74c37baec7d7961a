#include "engine/flight.h"

Flight flight_layout(Arena *arena, EngineSizes sizes) {
    size_t rows = sizes.max_num_batched_tokens;
    size_t spans = sizes.max_num_seqs;
    Flight flight = {0};

    flight.owners = arena_take(arena, spans, sizeof(SpanOwner));
    flight.tokens = arena_take(arena, rows, sizeof(uint32_t));
    flight.row_spans = arena_take(arena, rows, sizeof(uint32_t));
    flight.spans = arena_take(arena, spans, sizeof(Span));
    flight.samples = arena_take(arena, rows, sizeof(Sample));
    flight.restores = arena_take(arena, spans, sizeof(SlotCopy));
    flight.saves = arena_take(arena, spans, sizeof(SlotCopy));

    if (engine_depth_max(sizes) > 1)
        flight.tables = arena_take(arena, spans, pages_for(sizes.max_model_len) * sizeof(uint32_t));
    return flight;
}

void flight_begin(Flight *flight) {
    flight->tables_used = 0;
    flight->step = (Step){
        .batch = {.tokens = flight->tokens, .row_spans = flight->row_spans, .spans = flight->spans},
        .samples = flight->samples,
        .restores = flight->restores,
        .saves = flight->saves,
    };
}

/* Asks for the logits of `row`, if anything is wanted of the token at `position`. */
static void add_sample(Flight *flight, const Request *request, uint32_t row, uint32_t position) {
    const RequestSpec *spec = &request->spec;
    bool draws = position >= request->length && spec->max_tokens > 0;
    bool scores = position < spec->prompt.count && position >= request->next_scored;
    bool embeds = position == request->length && spec->embedding_dims > 0;
    if (!draws && !scores && !embeds) return;

    flight->samples[flight->step.sample_count++] = (Sample){
        .row = row,
        .position = position,
        .tokens = request->tokens,
        .prompt_count = spec->prompt.count,
        .sampling = draws ? &spec->sampling : NULL,
        .wants_hidden = embeds,
        .wants_logprobs = spec->logprobs,
        .top_count = spec->top_logprobs,
    };
}

static const uint32_t *lasting_table(Flight *flight, const Sequence *sequence) {
    if (!flight->tables) return sequence->pages;

    uint32_t *copy = flight->tables + flight->tables_used;
    flight->tables_used += sequence->page_count;
    return memcpy(copy, sequence->pages, sequence->page_count * sizeof *copy);
}

void flight_add_span(Flight *flight, Sequence *sequence, uint32_t row_count) {
    Request *request = sequence->request;
    Batch *batch = &flight->step.batch;
    uint32_t span = batch->span_count++;

    request->steps_in_flight++;
    flight->owners[span] = (SpanOwner){request, sequence, sequence->drafted};
    flight->spans[span] = (Span){batch->row_count, row_count, sequence->computed,
                                 lasting_table(flight, sequence), sequence->slot};

    for (uint32_t i = 0; i < row_count; i++) {
        uint32_t row = batch->row_count++;
        uint32_t position = sequence->computed + i;

        flight->tokens[row] = request->tokens[position];
        flight->row_spans[row] = span;
        add_sample(flight, request, row, position + 1);
    }
}

void flight_add_masks(Flight *flight, const Ending *ending) {
    for (uint32_t i = 0; i < flight->step.sample_count; i++) {
        Sample *sample = &flight->samples[i];
        if (sample->sampling)
            sample->mask = request_mask(flight_request_of(flight, sample), ending);
    }
}
