#include "unit/unit.h"

#include <math.h>

#include "cluster/wire/step.h"
#include "text/grammar/mask.h"

#define VOCAB 300
#define WIDTH 8
#define TOP_K 4
#define CONTEXT 96
#define SEQS 3
#define ROWS 8
#define PAGES 8
#define SLOTS (SEQS + 4)

/* Three spans: one that is scored, one that draws twice under a mask, and one that draws plainly.
 */
typedef struct Example {
    Shape shape;
    WireModel model;
    Arena arena;

    uint32_t pages[SEQS][CONTEXT / KV_PAGE_TOKENS];
    uint32_t history[CONTEXT + 1];
    uint32_t tokens[ROWS];
    uint32_t row_spans[ROWS];
    Span spans[SEQS];
    SlotCopy restore;
    SlotCopy save;

    TokenScore biases[WIRE_BIASES_MAX];
    Sampling rich;
    Sampling plain;
    uint64_t mask[VOCAB / MASK_WORD_TOKENS + 1];
    Sample samples[ROWS];
    Step step;

    float hidden[ROWS * WIDTH];
    float selection[ROWS * TOP_K];
    StageOutput passed;
    SampleResult results[ROWS];
} Example;

static Example example;
static char storage[64 * KIB];

static void fill_batch(Example *e) {
    for (uint32_t i = 0; i <= CONTEXT; i++) e->history[i] = (i * 37) % VOCAB;
    for (uint32_t i = 0; i < SEQS * COUNT(e->pages[0]); i++)
        e->pages[i / 3][i % 3] = (i * 3) % PAGES;

    e->spans[0] = (Span){0, 3, 0, e->pages[0], 2};
    e->spans[1] = (Span){3, 2, 63, e->pages[1], 0};
    e->spans[2] = (Span){5, 1, CONTEXT - 1, e->pages[2], 1};
    memcpy(e->row_spans, (uint32_t[]){0, 0, 0, 1, 1, 2}, 6 * sizeof(uint32_t));
    memcpy(e->tokens, (uint32_t[]){5, 0, VOCAB - 1, 7, 8, 9}, 6 * sizeof(uint32_t));

    e->restore = (SlotCopy){SLOTS - 1, 2};
    e->save = (SlotCopy){0, SEQS};
    e->step = (Step){.batch = {e->tokens, e->row_spans, 6, e->spans, SEQS},
                     .samples = e->samples,
                     .sample_count = 4,
                     .prefill_rows = 3,
                     .restores = &e->restore,
                     .restore_count = 1,
                     .saves = &e->save,
                     .save_count = 1};
}

static void fill_samples(Example *e) {
    e->biases[0] = (TokenScore){17, -2.5F};
    e->biases[1] = (TokenScore){VOCAB - 1, 100};
    e->rich = (Sampling){0.7F, 40, 0.9F, 0.05F, 1.1F, 0.2F, -0.3F, UINT64_MAX - 1, e->biases, 2};
    e->plain = SAMPLING_PLAIN;
    mask_add(e->mask, 3);
    mask_add(e->mask, VOCAB - 1);

    e->samples[0] = (Sample){1, 2, e->history, 9, .wants_logprobs = true, .top_count = 2};
    e->samples[1] = (Sample){3, 64, e->history, 50, &e->rich, .mask = e->mask};
    e->samples[2] = (Sample){4, 65, e->history, 50, &e->rich, .wants_logprobs = true};
    e->samples[3] = (Sample){5, CONTEXT, e->history, 1, .sampling = &e->plain};

    e->results[0] = (SampleResult){74, -1.5F, 2, .top = {{1, -0.5F}, {VOCAB - 1, -INFINITY}}};
    e->results[1] = (SampleResult){.token = 3};
    e->results[2] = (SampleResult){.token = 0, .logprob = -7};
    e->results[3] = (SampleResult){.token = VOCAB - 1};
}

static Example *fresh_example(void) {
    Example *e = &example;
    Arena arena = e->arena.base ? e->arena : test_arena(MIB);
    arena.used = 0;

    memset(e, 0, sizeof *e);
    e->arena = arena;
    e->shape.vocab_size = VOCAB;
    e->shape.width = WIDTH;
    e->shape.layer_count = 3;
    e->shape.latent.indexer.top_k = TOP_K;
    e->shape.layers[2].indexes = true;
    e->model = (WireModel){&e->shape,
                           {.max_model_len = CONTEXT,
                            .kv_tokens = PAGES * KV_PAGE_TOKENS,
                            .max_num_seqs = SEQS,
                            .max_num_batched_tokens = ROWS}};
    fill_batch(e);
    fill_samples(e);

    for (size_t i = 0; i < COUNT(e->hidden); i++) e->hidden[i] = (float)i / 7;
    for (size_t i = 0; i < COUNT(e->selection); i++) e->selection[i] = (float)i;
    e->passed = (StageOutput){.buffers = {{e->hidden, WIDTH}, {e->selection, TOP_K}}};
    return e;
}

static WireWriter new_writer(void) {
    return (WireWriter){.data = storage, .capacity = sizeof storage};
}

static WireReader reader_of(WireWriter writer) {
    assert_false(writer.overflowed);
    return (WireReader){.rest = {writer.data, writer.length}};
}

static WireReader step_bytes(const Example *e, bool with_samples) {
    WireWriter writer = new_writer();
    wire_put_step(&writer, e->model, &e->step, with_samples);
    assert_true(writer.length <= wire_step_bytes_max(e->model, with_samples));
    return reader_of(writer);
}

static WireReader passed_bytes(const Example *e) {
    WireWriter writer = new_writer();
    wire_put_passed(&writer, &e->step, &e->passed);
    assert_true(writer.length <= wire_passed_bytes_max(e->model));
    return reader_of(writer);
}

static WireReader result_bytes(const Example *e) {
    WireWriter writer = new_writer();
    wire_put_results(&writer, e->model, &e->step, e->results);
    assert_true(writer.length <= wire_results_bytes_max(e->model));
    return reader_of(writer);
}

static const Step *read_step(Example *e, WireReader *reader, bool with_samples, Error *err) {
    e->arena.used = 0;
    return wire_get_step(reader, step_inbox_layout(&e->arena, e->model, with_samples), err);
}

static const StageOutput *read_passed(Example *e, WireReader *reader, uint32_t layer, Error *err) {
    e->arena.used = 0;
    return wire_get_passed(reader, passed_inbox_layout(&e->arena, e->model), &e->step, layer, err);
}

static const SampleResult *read_results(Example *e, WireReader *reader, Error *err) {
    e->arena.used = 0;
    return wire_get_results(reader, result_inbox_layout(&e->arena, e->model), &e->step, err);
}

/* Round trips. */

static void check_same_batch(const Step *got, const Step *sent) {
    assert_int_equal(got->batch.row_count, sent->batch.row_count);
    assert_int_equal(got->batch.span_count, sent->batch.span_count);
    assert_int_equal(got->prefill_rows, sent->prefill_rows);
    assert_memory_equal(got->batch.tokens, sent->batch.tokens,
                        sent->batch.row_count * sizeof(uint32_t));

    for (uint32_t row = 0; row < sent->batch.row_count; row++) {
        const Span *span = &got->batch.spans[got->batch.row_spans[row]];
        const Span *wanted = &sent->batch.spans[sent->batch.row_spans[row]];
        uint32_t position = batch_position(&sent->batch, row);

        assert_int_equal(batch_position(&got->batch, row), position);
        assert_int_equal(span->slot, wanted->slot);
        assert_memory_equal(span->pages, wanted->pages,
                            (position / KV_PAGE_TOKENS + 1) * sizeof(uint32_t));
    }

    assert_true(got->restore_count == 1 && got->save_count == 1);
    assert_memory_equal(got->restores, sent->restores, sizeof(SlotCopy));
    assert_memory_equal(got->saves, sent->saves, sizeof(SlotCopy));
}

static void check_same_sample(const Example *e, const Sample *got, const Sample *sent) {
    assert_true(got->row == sent->row && got->position == sent->position);
    assert_true(got->prompt_count == sent->prompt_count && got->top_count == sent->top_count);
    assert_int_equal(got->wants_logprobs, sent->wants_logprobs);
    assert_true(!got->sampling == !sent->sampling && !got->mask == !sent->mask);

    if (sent->mask) assert_memory_equal(got->mask, sent->mask, sizeof e->mask);
    if (!sent->sampling || !got->sampling) {
        assert_int_equal(got->tokens[got->position], sent->tokens[sent->position]);
        return;
    }

    assert_memory_equal(got->sampling, sent->sampling,
                        offsetof(Sampling, frequency_penalty) + sizeof(float));
    assert_int_equal(got->sampling->seed, sent->sampling->seed);
    assert_int_equal(got->sampling->bias_count, sent->sampling->bias_count);
    if (sent->sampling != &e->rich) return;

    assert_memory_equal(got->sampling->biases, e->biases, 2 * sizeof(TokenScore));
    assert_memory_equal(got->tokens, sent->tokens, sent->position * sizeof(uint32_t));
}

TEST(a_step_arrives_as_it_was_sent) {
    Example *e = fresh_example();
    Error err;

    for (int with_samples = 0; with_samples < 2; with_samples++) {
        WireReader reader = step_bytes(e, with_samples);
        const Step *got = read_step(e, &reader, with_samples, &err);
        assert_ok(got, err);
        assert_true(wire_read_whole(&reader));

        check_same_batch(got, &e->step);
        assert_int_equal(got->sample_count, with_samples ? 4 : 0);
        for (uint32_t i = 0; i < got->sample_count; i++)
            check_same_sample(e, &got->samples[i], &e->samples[i]);
    }
}

TEST(the_largest_step_is_the_size_that_was_planned) {
    Example *e = fresh_example();
    SlotCopy copies[SEQS] = {{0, 1}, {1, 2}, {2, 3}};
    e->rich.bias_count = WIRE_BIASES_MAX;
    e->step = (Step){{e->tokens, e->row_spans, ROWS, e->spans, SEQS},
                     e->samples,
                     ROWS,
                     0,
                     copies,
                     SEQS,
                     copies,
                     SEQS};

    for (uint32_t i = 0; i < SEQS; i++) {
        uint32_t rows = min_u32(3, ROWS - 3 * i);
        e->spans[i] = (Span){3 * i, rows, CONTEXT - rows, e->pages[i], i};
    }
    for (uint32_t row = 0; row < ROWS; row++) {
        e->row_spans[row] = row / 3;
        e->samples[row] = (Sample){row, 0, e->history, 1, &e->rich, .mask = e->mask};
    }

    Error err;
    WireReader reader = step_bytes(e, true);
    assert_int_equal(reader.rest.length, wire_step_bytes_max(e->model, true));
    assert_ok(read_step(e, &reader, true, &err), err);
}

TEST(passed_rows_arrive_with_a_selection_only_where_it_is_used) {
    Example *e = fresh_example();
    Error err;

    WireReader reader = passed_bytes(e);
    const StageOutput *got = read_passed(e, &reader, 1, &err);
    assert_ok(got, err);
    assert_true(wire_read_whole(&reader));
    assert_memory_equal(got->buffers[PASSED_HIDDEN].values, e->hidden, sizeof(float) * 6 * WIDTH);
    assert_memory_equal(got->buffers[PASSED_SELECTION].values, e->selection,
                        sizeof(float) * 6 * TOP_K);

    reader = passed_bytes(e);
    assert_null(read_passed(e, &reader, 2, &err));
    assert_contains(err.message, "of another width");

    e->passed.buffers[PASSED_SELECTION].values = NULL;
    reader = passed_bytes(e);
    got = read_passed(e, &reader, 2, &err);
    assert_ok(got, err);
    assert_null(got->buffers[PASSED_SELECTION].values);
}

TEST(results_arrive_with_what_their_samples_asked_for) {
    Example *e = fresh_example();
    Error err;

    WireReader reader = result_bytes(e);
    const SampleResult *got = read_results(e, &reader, &err);
    assert_ok(got, err);
    assert_true(wire_read_whole(&reader));
    for (size_t i = 0; i < 4; i++)
        assert_memory_equal(&got[i], &e->results[i], offsetof(SampleResult, top) + sizeof got->top);
}

TEST(an_embedding_goes_as_a_request_and_comes_back_as_a_row) {
    Example *e = fresh_example();
    Error err;
    e->shape.embeds = true;

    e->step.sample_count = 2;
    for (uint32_t i = 0; i < 2; i++) {
        e->samples[i] = (Sample){.row = 2 + 2 * i, .wants_hidden = true};
        e->results[i] = (SampleResult){.hidden = e->hidden + (size_t)i * WIDTH};
    }

    WireReader reader = step_bytes(e, true);
    const Step *step = read_step(e, &reader, true, &err);
    assert_ok(step, err);
    assert_true(step->samples[1].wants_hidden && step->samples[1].row == 4);

    reader = result_bytes(e);
    const SampleResult *got = read_results(e, &reader, &err);
    assert_ok(got, err);
    for (size_t i = 0; i < 2; i++)
        assert_memory_equal(got[i].hidden, e->results[i].hidden, WIDTH * sizeof(float));
}

/* Bad input. */

static void check_step_refused(Example *e, const char *said) {
    WireWriter writer = new_writer();
    wire_put_step(&writer, e->model, &e->step, true);

    Error err;
    WireReader reader = reader_of(writer);
    assert_that(!read_step(e, &reader, true, &err), "a step was taken in spite of: %s", said);
    assert_contains(err.message, said);
    assert_true(reader.failed);
}

TEST(a_step_that_cannot_be_run_is_refused_by_name) {
    Example *e = &example;
    const struct {
        uint32_t *field;
        uint32_t value;
        const char *said;
    } cases[] = {
        {&e->step.batch.span_count, 0, "no spans"},
        {&e->spans[0].row_count, 0, "no rows"},
        {&e->spans[0].row_count, ROWS - 1, "more than a step holds"},
        {&e->spans[1].first_position, CONTEXT - 1, "past the context"},
        {&e->spans[1].slot, SEQS, "slot does not exist"},
        {&e->spans[1].slot, 2, "is another's"},
        {&e->pages[1][2], PAGES, "outside the pool"},
        {&e->tokens[5], VOCAB, "a token is outside"},
        {&e->step.prefill_rows, 7, "rows of prompts"},
        {&e->restore.from, SLOTS, "snapshots"},
        {&e->save.to, 0, "snapshots"},
        {&e->samples[2].row, 3, "out of order"},
        {&e->samples[0].top_count, TOP_LOGPROBS_MAX + 1, "count or token"},
        {&e->samples[0].prompt_count, CONTEXT + 1, "count or token"},
        {&e->history[2], VOCAB, "count or token"},
        {&e->history[64], VOCAB, "to penalize"},
        {&e->biases[1].token, VOCAB, "biases"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        fresh_example();
        *cases[i].field = cases[i].value;
        check_step_refused(e, cases[i].said);
    }

    fresh_example()->samples[0].wants_hidden = true;
    check_step_refused(e, "does not give");
}

TEST(a_setting_that_is_no_number_or_out_of_range_is_refused) {
    Sampling *rich = &example.rich;
    float *fields[] = {&rich->temperature,
                       &rich->top_p,
                       &rich->min_p,
                       &rich->repetition_penalty,
                       &rich->presence_penalty,
                       &rich->frequency_penalty,
                       &example.biases[0].value};
    const float values[] = {NAN, INFINITY, -INFINITY};

    for (size_t i = 0; i < COUNT(fields) * COUNT(values); i++) {
        Example *e = fresh_example();
        *fields[i / COUNT(values)] = values[i % COUNT(values)];
        check_step_refused(e, "out of range");
    }
}

TEST(a_selection_outside_the_context_is_refused) {
    const float positions[] = {64, -1, NAN};

    for (size_t i = 0; i < COUNT(positions); i++) {
        Example *e = fresh_example();
        e->selection[3 * TOP_K + 1] = positions[i];

        Error err;
        WireReader reader = passed_bytes(e);
        WireReader again = reader;
        assert_null(read_passed(e, &reader, 1, &err));
        assert_contains(err.message, "outside the context");
        assert_false(wire_check_passed(&again, e->model, &e->step, 1, &err));
    }
}

TEST(results_of_another_step_or_vocabulary_are_refused) {
    Error err;
    Example *e = fresh_example();
    WireReader reader = result_bytes(e);
    e->step.sample_count = 3;
    assert_null(read_results(e, &reader, &err));

    fresh_example()->results[3].token = VOCAB;
    reader = result_bytes(e);
    assert_null(read_results(e, &reader, &err));

    fresh_example()->results[0].top[1].token = VOCAB;
    reader = result_bytes(e);
    assert_null(read_results(e, &reader, &err));
}

static WireReader cut_to(WireReader whole, size_t length) {
    return (WireReader){.rest = {whole.rest.data, length}};
}

TEST(every_message_that_is_cut_short_is_refused) {
    Example *e = fresh_example();
    Error err;

    WireReader whole = step_bytes(e, true);
    for (size_t length = 0; length < whole.rest.length; length++) {
        WireReader reader = cut_to(whole, length);
        assert_null(read_step(e, &reader, true, &err));
    }

    whole = passed_bytes(e);
    for (size_t length = 0; length < whole.rest.length; length++) {
        WireReader reader = cut_to(whole, length);
        assert_null(read_passed(e, &reader, 1, &err));
    }

    whole = result_bytes(e);
    for (size_t length = 0; length < whole.rest.length; length++) {
        WireReader reader = cut_to(whole, length);
        assert_null(read_results(e, &reader, &err));
    }
}

TEST(a_full_writer_keeps_within_its_storage) {
    char small[8] = "unused";
    WireWriter writer = {.data = small, .capacity = 6};

    wire_put_u32(&writer, 0x64636261);
    wire_put_u32(&writer, UINT32_MAX);
    wire_put_bytes(&writer, "x", 1);

    assert_true(writer.overflowed);
    assert_string_equal(small, "abcded");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_arrives_as_it_was_sent),
        cmocka_unit_test(the_largest_step_is_the_size_that_was_planned),
        cmocka_unit_test(passed_rows_arrive_with_a_selection_only_where_it_is_used),
        cmocka_unit_test(results_arrive_with_what_their_samples_asked_for),
        cmocka_unit_test(an_embedding_goes_as_a_request_and_comes_back_as_a_row),
        cmocka_unit_test(a_step_that_cannot_be_run_is_refused_by_name),
        cmocka_unit_test(a_setting_that_is_no_number_or_out_of_range_is_refused),
        cmocka_unit_test(a_selection_outside_the_context_is_refused),
        cmocka_unit_test(results_of_another_step_or_vocabulary_are_refused),
        cmocka_unit_test(every_message_that_is_cut_short_is_refused),
        cmocka_unit_test(a_full_writer_keeps_within_its_storage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
