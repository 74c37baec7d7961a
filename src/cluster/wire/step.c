#include "cluster/wire/step.h"

#include "cluster/wire/samples.h"

struct StepInbox {
    WireModel model;
    bool takes_samples;

    Step step;
    Span *spans;
    uint32_t *tables; /* A row for each span. */
    uint32_t *tokens;
    uint32_t *row_spans;
    SlotCopy *restores;
    SlotCopy *saves;
    bool *slot_has_span;
    SampleInbox samples;
};

static uint32_t slot_count(EngineSizes sizes) {
    return sizes.max_num_seqs + engine_snapshot_count(sizes);
}

static uint32_t table_length(const Span *span) {
    return (uint32_t)divide_up((size_t)span->first_position + span->row_count, KV_PAGE_TOKENS);
}

static Span longest_span(EngineSizes sizes) {
    return (Span){.row_count = sizes.max_model_len};
}

/* Writing. */

static void put_span(WireWriter *writer, const Span *span) {
    wire_put_u32(writer, span->row_count);
    wire_put_u32(writer, span->first_position);
    wire_put_u32(writer, span->slot);
    wire_put_bytes(writer, span->pages, table_length(span) * sizeof *span->pages);
}

static void put_copies(WireWriter *writer, const SlotCopy *copies, uint32_t count) {
    wire_put_u32(writer, count);
    wire_put_bytes(writer, copies, count * sizeof *copies);
}

static void put_all_but_spans(WireWriter *writer, const Step *step) {
    wire_put_bytes(writer, step->batch.tokens, step->batch.row_count * sizeof(uint32_t));
    wire_put_u32(writer, step->prefill_rows);
    put_copies(writer, step->restores, step->restore_count);
    put_copies(writer, step->saves, step->save_count);
}

void wire_put_step(WireWriter *writer, WireModel model, const Step *step, bool with_samples) {
    wire_put_u32(writer, step->batch.span_count);
    for (uint32_t i = 0; i < step->batch.span_count; i++) put_span(writer, &step->batch.spans[i]);

    put_all_but_spans(writer, step);
    if (with_samples) wire_put_samples(writer, model, step);
}

size_t wire_step_bytes_max(WireModel model, bool with_samples) {
    uint32_t span_count = model.sizes.max_num_seqs;
    Span span = longest_span(model.sizes);
    Step spanless = {.batch.row_count = model.sizes.max_num_batched_tokens,
                     .restore_count = span_count,
                     .save_count = span_count};

    WireWriter once = {0};
    WireWriter each = {0};
    wire_put_step(&once, model, &spanless, false);
    put_span(&each, &span);

    size_t bytes = add_sat(once.length, mul_sat(each.length, span_count));
    return add_sat(bytes, with_samples ? wire_samples_bytes_max(model) : 0);
}

/* Reading. */

StepInbox *step_inbox_layout(Arena *arena, WireModel model, bool with_samples) {
    EngineSizes sizes = model.sizes;
    Span longest = longest_span(sizes);
    StepInbox inbox = {.model = model, .takes_samples = with_samples};

    inbox.spans = arena_take(arena, sizes.max_num_seqs, sizeof(Span));
    inbox.tables = arena_take(arena, sizes.max_num_seqs, table_length(&longest) * sizeof(uint32_t));
    inbox.tokens = arena_take(arena, sizes.max_num_batched_tokens, sizeof(uint32_t));
    inbox.row_spans = arena_take(arena, sizes.max_num_batched_tokens, sizeof(uint32_t));
    inbox.restores = arena_take(arena, sizes.max_num_seqs, sizeof(SlotCopy));
    inbox.saves = arena_take(arena, sizes.max_num_seqs, sizeof(SlotCopy));
    inbox.slot_has_span = arena_take(arena, sizes.max_num_seqs, sizeof(bool));

    if (with_samples) inbox.samples = sample_inbox_layout(arena, model);
    return arena_keep(arena, &inbox, sizeof inbox);
}

static bool get_span(WireReader *reader, StepInbox *inbox, uint32_t index, Error *err) {
    EngineSizes sizes = inbox->model.sizes;
    Batch *batch = &inbox->step.batch;
    uint32_t rows_left = sizes.max_num_batched_tokens - batch->row_count;

    Span span = {.first_row = batch->row_count};
    span.row_count = wire_get_at_most(reader, min_u32(rows_left, sizes.max_model_len));
    if (span.row_count == 0) return fail(err, "a span has no rows, or more than a step holds");

    span.first_position = wire_get_at_most(reader, sizes.max_model_len - span.row_count);
    if (reader->failed) return fail(err, "a span ends past the context");

    span.slot = wire_get_at_most(reader, sizes.max_num_seqs - 1);
    if (reader->failed || inbox->slot_has_span[span.slot])
        return fail(err, "a span's slot does not exist, or is another's");

    Span longest = longest_span(sizes);
    uint32_t *table = inbox->tables + (size_t)index * table_length(&longest);
    wire_get_indices(reader, table, table_length(&span), sizes.kv_tokens / KV_PAGE_TOKENS);
    if (reader->failed) return fail(err, "a span's page is outside the pool");

    span.pages = table;
    inbox->spans[index] = span;
    inbox->slot_has_span[span.slot] = true;
    for (uint32_t i = 0; i < span.row_count; i++) inbox->row_spans[batch->row_count++] = index;
    return true;
}

static bool get_batch(WireReader *reader, StepInbox *inbox, Error *err) {
    uint32_t spans_max = inbox->model.sizes.max_num_seqs;
    Batch *batch = &inbox->step.batch;

    batch->span_count = wire_get_at_most(reader, spans_max);
    if (batch->span_count == 0) return fail(err, "it has no spans, or more than %u", spans_max);

    memset(inbox->slot_has_span, 0, spans_max * sizeof(bool));
    for (uint32_t i = 0; i < batch->span_count; i++)
        if (!get_span(reader, inbox, i, err)) return false;

    wire_get_indices(reader, inbox->tokens, batch->row_count, inbox->model.shape->vocab_size);
    if (reader->failed) return fail(err, "a token is outside the vocabulary");

    inbox->step.prefill_rows = wire_get_at_most(reader, batch->row_count);
    return !reader->failed || fail(err, "it has more rows of prompts than rows");
}

static bool get_copies(WireReader *reader, EngineSizes sizes, SlotCopy *copies, uint32_t *count,
                       Error *err) {
    *count = wire_get_at_most(reader, sizes.max_num_seqs);

    for (uint32_t i = 0; i < *count; i++) {
        copies[i].from = wire_get_at_most(reader, slot_count(sizes) - 1);
        copies[i].to = wire_get_at_most(reader, slot_count(sizes) - 1);
        if (copies[i].from == copies[i].to) reader->failed = true;
    }
    return !reader->failed || fail(err, "its snapshots are too many, or not between two slots");
}

const Step *wire_get_step(WireReader *reader, StepInbox *inbox, Error *err) {
    EngineSizes sizes = inbox->model.sizes;
    Step *step = &inbox->step;
    *step = (Step){
        .batch = {.tokens = inbox->tokens, .row_spans = inbox->row_spans, .spans = inbox->spans},
        .restores = inbox->restores,
        .saves = inbox->saves,
    };

    if (get_batch(reader, inbox, err) &&
        get_copies(reader, sizes, inbox->restores, &step->restore_count, err) &&
        get_copies(reader, sizes, inbox->saves, &step->save_count, err) &&
        (!inbox->takes_samples ||
         wire_get_samples(reader, inbox->model, &inbox->samples, step, err)))
        return step;

    reader->failed = true;
    error_prefix(err, "a step is cut short or malformed");
    return NULL;
}
