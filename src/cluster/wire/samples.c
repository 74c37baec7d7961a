#include "cluster/wire/samples.h"

#include <float.h>

#include "engine/sampler.h"
#include "text/grammar/mask.h"

/* A sample's flags. */
enum {
    DRAWS = 1,
    IS_MASKED = 2,
    WANTS_HIDDEN = 4,
    WANTS_LOGPROBS = 8,
    ALL_FLAGS = 15,
};

static uint32_t span_end(const Span *span) {
    return span->first_position + span->row_count;
}

/* The token that is scored may be the one after the span's last. */
static size_t tokens_length(WireModel model) {
    return (size_t)model.sizes.max_model_len + 1;
}

static size_t mask_bytes(WireModel model) {
    return mask_words(model.shape->vocab_size) * sizeof(uint64_t);
}

/* Writing. A span's settings go with its first sample that draws, and its mask likewise. */

typedef struct Shared {
    uint32_t span;
    const Sampling *sampling;
    const uint64_t *mask;
} Shared;

static void put_sampling(WireWriter *writer, const Sample *sample, const Span *span) {
    const Sampling *sampling = sample->sampling;
    CHECK(sampling->bias_count <= WIRE_BIASES_MAX);

    wire_put_float(writer, sampling->temperature);
    wire_put_u32(writer, sampling->top_k);
    wire_put_float(writer, sampling->top_p);
    wire_put_float(writer, sampling->min_p);
    wire_put_float(writer, sampling->repetition_penalty);
    wire_put_float(writer, sampling->presence_penalty);
    wire_put_float(writer, sampling->frequency_penalty);
    wire_put_u64(writer, sampling->seed);

    wire_put_u32(writer, sampling->bias_count);
    wire_put_bytes(writer, sampling->biases, sampling->bias_count * sizeof(TokenScore));

    if (sampling_has_penalties(sampling))
        wire_put_bytes(writer, sample->tokens, span_end(span) * sizeof(uint32_t));
}

static void put_fields(WireWriter *writer, const Sample *sample, uint32_t scored_token) {
    bool draws = sample->sampling != NULL;

    wire_put_u32(writer, sample->row);
    wire_put_u32(writer, (draws ? DRAWS : 0) | (draws && sample->mask ? IS_MASKED : 0) |
                             (sample->wants_hidden ? WANTS_HIDDEN : 0) |
                             (sample->wants_logprobs ? WANTS_LOGPROBS : 0));
    wire_put_u32(writer, sample->top_count);
    wire_put_u32(writer, sample->prompt_count);
    wire_put_u32(writer, scored_token);
}

void wire_put_samples(WireWriter *writer, WireModel model, const Step *step) {
    Shared shared = {0};
    wire_put_u32(writer, step->sample_count);

    for (uint32_t i = 0; i < step->sample_count; i++) {
        const Sample *sample = &step->samples[i];
        uint32_t span = step->batch.row_spans[sample->row];
        if (span != shared.span) shared = (Shared){.span = span};

        bool is_scored = !sample->sampling && !sample->wants_hidden;
        put_fields(writer, sample, is_scored ? sample->tokens[sample->position] : 0);
        if (!sample->sampling) continue;

        if (!shared.sampling) put_sampling(writer, sample, &step->batch.spans[span]);
        shared.sampling = sample->sampling;
        if (!sample->mask) continue;

        CHECK(!shared.mask || shared.mask == sample->mask);
        if (!shared.mask) wire_put_bytes(writer, sample->mask, mask_bytes(model));
        shared.mask = sample->mask;
    }
}

size_t wire_samples_bytes_max(WireModel model) {
    Sampling sampling = {.presence_penalty = 1, .bias_count = WIRE_BIASES_MAX};
    Sample sample = {.sampling = &sampling};

    WireWriter once = {0};
    WireWriter row = {0};
    WireWriter span = {0};
    wire_put_samples(&once, model, &(Step){0});
    put_fields(&row, &sample, 0);

    if (!model.shape->embeds) {
        put_sampling(&span, &sample, &(Span){.row_count = model.sizes.max_model_len});
        wire_put_bytes(&span, NULL, mask_bytes(model));
    }
    return add_sat(add_sat(once.length, mul_sat(row.length, model.sizes.max_num_batched_tokens)),
                   mul_sat(span.length, model.sizes.max_num_seqs));
}

/* Reading. */

SampleInbox sample_inbox_layout(Arena *arena, WireModel model) {
    size_t spans = model.shape->embeds ? 0 : model.sizes.max_num_seqs;

    SampleInbox inbox;
    inbox.samples = arena_take(arena, model.sizes.max_num_batched_tokens, sizeof(Sample));
    inbox.samplings = arena_take(arena, spans, sizeof(Sampling));
    inbox.biases = arena_take(arena, spans, WIRE_BIASES_MAX * sizeof(TokenScore));
    inbox.masks = arena_take(arena, spans, mask_bytes(model));
    inbox.tokens = arena_take(arena, spans, tokens_length(model) * sizeof(uint32_t));
    return inbox;
}

typedef struct Reading {
    WireReader *reader;
    WireModel model;
    const SampleInbox *inbox;
    const Batch *batch;
    Shared shared;
} Reading;

static uint32_t *span_tokens(const Reading *reading) {
    return reading->inbox->tokens + reading->shared.span * tokens_length(reading->model);
}

/* A NaN is in no range. */
static float get_within(WireReader *reader, float least, float most) {
    float value = wire_get_float(reader);
    if (!(value >= least && value <= most)) reader->failed = true;
    return value;
}

static void get_biases(const Reading *reading, Sampling *sampling) {
    WireReader *reader = reading->reader;
    TokenScore *biases = reading->inbox->biases + (size_t)reading->shared.span * WIRE_BIASES_MAX;

    sampling->biases = biases;
    sampling->bias_count = wire_get_at_most(reader, WIRE_BIASES_MAX);

    for (uint32_t i = 0; i < sampling->bias_count; i++) {
        biases[i].token = wire_get_at_most(reader, reading->model.shape->vocab_size - 1);
        biases[i].value = get_within(reader, -FLT_MAX, FLT_MAX);
    }
}

static bool get_sampling(Reading *reading, Error *err) {
    WireReader *reader = reading->reader;
    Sampling *sampling = &reading->inbox->samplings[reading->shared.span];

    sampling->temperature = get_within(reader, 0, FLT_MAX);
    sampling->top_k = wire_get_u32(reader);
    sampling->top_p = get_within(reader, 0, 1);
    sampling->min_p = get_within(reader, 0, 1);
    sampling->repetition_penalty = get_within(reader, FLT_MIN, FLT_MAX);
    sampling->presence_penalty = get_within(reader, -FLT_MAX, FLT_MAX);
    sampling->frequency_penalty = get_within(reader, -FLT_MAX, FLT_MAX);
    sampling->seed = wire_get_u64(reader);
    if (reader->failed) return fail(err, "a sampling setting is out of range");

    get_biases(reading, sampling);
    if (reader->failed) return fail(err, "its biases are too many, or one is out of range");

    if (sampling_has_penalties(sampling))
        wire_get_indices(reader, span_tokens(reading),
                         span_end(&reading->batch->spans[reading->shared.span]),
                         reading->model.shape->vocab_size);

    reading->shared.sampling = sampling;
    return !reader->failed || fail(err, "a token to penalize is outside the vocabulary");
}

static bool get_mask(Reading *reading, Error *err) {
    size_t words = mask_words(reading->model.shape->vocab_size);
    uint64_t *mask = reading->inbox->masks + reading->shared.span * words;

    Text bytes = wire_get_bytes(reading->reader, mask_bytes(reading->model));
    memcpy(mask, bytes.data, bytes.length);

    reading->shared.mask = mask;
    return !reading->reader->failed || fail(err, "a mask is incomplete");
}

static bool get_draw(Reading *reading, Sample *sample, bool is_masked, Error *err) {
    if (!reading->shared.sampling && !get_sampling(reading, err)) return false;
    if (is_masked && !reading->shared.mask && !get_mask(reading, err)) return false;

    sample->sampling = reading->shared.sampling;
    sample->mask = is_masked ? reading->shared.mask : NULL;
    return true;
}

static bool get_sample(Reading *reading, uint32_t first_row, Sample *sample, Error *err) {
    WireReader *reader = reading->reader;
    const Shape *shape = reading->model.shape;

    uint32_t row = wire_get_at_most(reader, reading->batch->row_count - 1);
    if (reader->failed || row < first_row)
        return fail(err, "a sample's row is outside the batch, or out of order");

    uint32_t span = reading->batch->row_spans[row];
    if (span != reading->shared.span) reading->shared = (Shared){.span = span};

    uint32_t flags = wire_get_at_most(reader, ALL_FLAGS);
    *sample = (Sample){.row = row,
                       .position = batch_position(reading->batch, row) + 1,
                       .wants_hidden = flags & WANTS_HIDDEN,
                       .wants_logprobs = flags & WANTS_LOGPROBS};
    sample->top_count = wire_get_at_most(reader, TOP_LOGPROBS_MAX);
    sample->prompt_count = wire_get_at_most(reader, reading->model.sizes.max_model_len);
    uint32_t scored_token = wire_get_at_most(reader, shape->vocab_size - 1);

    if (reader->failed) return fail(err, "a sample's count or token is out of range");
    if (shape->embeds ? flags != WANTS_HIDDEN : sample->wants_hidden)
        return fail(err, "a sample asks for what this model does not give");
    if (shape->embeds) return true;

    sample->tokens = span_tokens(reading);
    if (flags & DRAWS) return get_draw(reading, sample, flags & IS_MASKED, err);

    span_tokens(reading)[sample->position] = scored_token;
    return true;
}

bool wire_get_samples(WireReader *reader, WireModel model, const SampleInbox *inbox, Step *step,
                      Error *err) {
    const Batch *batch = &step->batch;
    Reading reading = {reader, model, inbox, batch, {0}};

    step->samples = inbox->samples;
    step->sample_count =
        wire_get_at_most(reader, model.shape->embeds ? batch->span_count : batch->row_count);
    if (reader->failed) return fail(err, "it has too many samples");

    for (uint32_t i = 0; i < step->sample_count; i++) {
        uint32_t first_row = i > 0 ? inbox->samples[i - 1].row + 1 : 0;
        if (!get_sample(&reading, first_row, &inbox->samples[i], err)) return false;
    }
    return true;
}
