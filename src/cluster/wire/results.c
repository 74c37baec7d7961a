/* The reader has the step, so a result holds only what its sample asked for, and no counts. */
#include "cluster/wire/step.h"

struct ResultInbox {
    WireModel model;
    SampleResult *results;
    float *hidden_rows;
};

static uint32_t result_count_max(WireModel model) {
    return model.shape->embeds ? model.sizes.max_num_seqs : model.sizes.max_num_batched_tokens;
}

static uint32_t top_count(WireModel model, const Sample *sample) {
    return min_u32(sample->top_count, model.shape->vocab_size);
}

static size_t hidden_bytes(WireModel model) {
    return model.shape->embeds ? model.shape->width * sizeof(float) : 0;
}

static void put_result(WireWriter *writer, WireModel model, const Sample *sample,
                       const SampleResult *result) {
    if (sample->wants_hidden) {
        wire_put_bytes(writer, result->hidden, hidden_bytes(model));
        return;
    }

    wire_put_u32(writer, result->token);
    if (!sample->wants_logprobs) return;

    wire_put_float(writer, result->logprob);
    wire_put_bytes(writer, result->top, top_count(model, sample) * sizeof(TokenScore));
}

void wire_put_results(WireWriter *writer, WireModel model, const Step *step,
                      const SampleResult *results) {
    wire_put_u32(writer, step->sample_count);

    for (uint32_t i = 0; i < step->sample_count; i++)
        put_result(writer, model, &step->samples[i], &results[i]);
}

size_t wire_results_bytes_max(WireModel model) {
    Sample sample = {
        .wants_hidden = model.shape->embeds, .wants_logprobs = true, .top_count = TOP_LOGPROBS_MAX};

    WireWriter once = {0};
    WireWriter each = {0};
    wire_put_results(&once, model, &(Step){0}, NULL);
    put_result(&each, model, &sample, &(SampleResult){0});
    return add_sat(once.length, mul_sat(each.length, result_count_max(model)));
}

ResultInbox *result_inbox_layout(Arena *arena, WireModel model) {
    ResultInbox inbox = {.model = model};
    inbox.results = arena_take(arena, result_count_max(model), sizeof(SampleResult));
    inbox.hidden_rows = arena_take(arena, result_count_max(model), hidden_bytes(model));
    return arena_keep(arena, &inbox, sizeof inbox);
}

/* Logprobs are taken as they come: corrupt weights give NaN on one machine too. */
static void get_result(WireReader *reader, const ResultInbox *inbox, const Sample *sample,
                       uint32_t index) {
    WireModel model = inbox->model;
    uint32_t last_token = model.shape->vocab_size - 1;
    SampleResult *result = &inbox->results[index];
    *result = (SampleResult){0};

    if (sample->wants_hidden) {
        Text row = wire_get_bytes(reader, hidden_bytes(model));
        result->hidden =
            memcpy(inbox->hidden_rows + (size_t)index * model.shape->width, row.data, row.length);
        return;
    }

    result->token = wire_get_at_most(reader, last_token);
    if (!sample->wants_logprobs) return;

    result->logprob = wire_get_float(reader);
    result->top_count = top_count(model, sample);

    for (uint32_t i = 0; i < result->top_count; i++) {
        result->top[i].token = wire_get_at_most(reader, last_token);
        result->top[i].value = wire_get_float(reader);
    }
}

const SampleResult *wire_get_results(WireReader *reader, ResultInbox *inbox, const Step *step,
                                     Error *err) {
    CHECK(step->sample_count <= result_count_max(inbox->model));
    if (wire_get_u32(reader) != step->sample_count) reader->failed = true;

    for (uint32_t i = 0; i < step->sample_count; i++)
        get_result(reader, inbox, &step->samples[i], i);
    if (!reader->failed) return inbox->results;

    error_set(err, ERROR_FAILED,
              "a step's results are cut short, are another step's, or name a token outside the "
              "vocabulary");
    return NULL;
}
