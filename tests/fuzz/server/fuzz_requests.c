/* A choice of route, a choice of the model's way to mark calls, and then parts: the body of a
 * request, and what the model says. The real engine runs it, and the whole answer is read. */
#include <stdio.h>

#include "base/poison.h"
#include "base/utf8.h"
#include "engine/pipeline.h"
#include "fuzz/vocabulary.h"
#include "server/anthropic/anthropic.h"
#include "server/intake.h"
#include "server/openai/openai.h"
#include "server/reply.h"
#include "server/responses/responses.h"
#include "server/tokens/tokens.h"
#include "text/grammar/mask.h"

#define CONTEXT 2048
#define STEP_ROWS 512
#define EMBEDDING_DIMS 6

/* After so many rows, the client leaves. */
#define ROWS_MAX 4096
#define SAMPLES_MAX 1024

static const Api *const apis[] = {
    &openai_chat_api,
    &openai_completions_api,
    &responses_api,
    &anthropic_messages_api,
    &anthropic_count_tokens_api,
    &openai_embeddings_api,
    &tokenize_api,
    &detokenize_api,
};

/* The least of a template that shows each format. */
static const char *const formats[] = {
    "<tool_call> <think>",
    "<function= <parameter= <think>",
    "<|start_header_id|>",
    "[TOOL_CALLS]",
    "[TOOL_CALLS] [ARGS] [THINK]",
    "<arg_key> <think>",
    "<｜tool▁call▁begin｜> ```json <think>",
    "<｜tool▁call▁begin｜> <think>",
    "<|channel|>",
};

static const char conversation[] =
    "{% for tool in tools or [] %}{{ tool.function.name }}{{ tool | tojson | length }}{% endfor %}"
    "{% for m in messages %}{{ m.role }}:{{ m.reasoning_content }}{{ m.content }}"
    "{% for call in m.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{{ reasoning_effort }}{% endif %}";

static const Tokenizer *tokenizer;
static ChatTemplate *templates[COUNT(formats)];
static Waker waker;

void fuzz_start(void) {
    static Arena memory;
    Arena arena = fuzz_arena(&memory, 16 * MIB);
    Arena workspace = arena_take_arena(&arena, 4 * MIB);
    tokenizer = vocabulary_load();

    Error err;
    CHECK(waker_open(&waker, &err));

    for (size_t i = 0; i < COUNT(formats); i++) {
        char source[1 * KIB];
        snprintf(source, sizeof source, "{%% set _ = '%s' %%}%s", formats[i], conversation);
        Path path = fuzz_file("chat_template.jinja", text_of(source));

        templates[i] = chat_template_layout(&arena);
        ChatTemplateFiles files = {.jinja = path.text};
        CHECK(chat_template_load(templates[i], &files, &workspace, &err));
    }
}

/* A model that says its script, as far as the masks let it. */
typedef struct Speaker {
    Pipeline pipeline;
    Text script;
    size_t rows;
    size_t samples;
} Speaker;

static uint32_t next_token(const Speaker *speaker, const Sample *sample) {
    if (!sample->sampling) return sample->tokens[sample->position];

    size_t at = sample->position - sample->prompt_count;
    uint32_t token =
        at < speaker->script.length ? (uint8_t)speaker->script.data[at] : VOCABULARY_END;

    for (uint32_t tried = 0; sample->mask && !mask_has(sample->mask, token); tried++) {
        CHECK(tried < VOCABULARY_SIZE);
        token = (token + 1) % VOCABULARY_SIZE;
    }
    return token;
}

static void submit(Pipeline *pipeline, const Step *step) {
    ((Speaker *)pipeline)->rows += step->batch.row_count;
    ((Speaker *)pipeline)->samples += step->sample_count;
}

static const SampleResult *collect(Pipeline *pipeline, const Step *step) {
    static const float hidden[EMBEDDING_DIMS] = {1, -2, 0.5F};
    static SampleResult results[STEP_ROWS];

    for (uint32_t i = 0; i < step->sample_count; i++) {
        const Sample *sample = &step->samples[i];
        results[i] = (SampleResult){.logprob = -1, .top_count = sample->top_count};

        if (sample->wants_hidden)
            results[i].hidden = hidden;
        else
            results[i].token = next_token((Speaker *)pipeline, sample);

        for (uint32_t rank = 0; rank < sample->top_count; rank++)
            results[i].top[rank] = (TokenScore){(results[i].token + rank) % VOCABULARY_SIZE, -2};
    }
    return results;
}

static Engine *make_engine(const Api *api, Speaker *speaker) {
    static Arena memory;
    static const uint32_t end = VOCABULARY_END;
    Arena arena = fuzz_arena(&memory, 4 * MIB);

    EngineModel model = {VOCABULARY_SIZE, .embedding_dims = api->embeds ? EMBEDDING_DIMS : 0};
    EngineSizes sizes = {CONTEXT, .kv_tokens = 2 * CONTEXT, .max_num_seqs = 4,
                         .max_num_batched_tokens = STEP_ROWS};
    Engine *engine = engine_layout(&arena, model, sizes);

    engine_set_pipeline(engine, &speaker->pipeline, 1);
    engine_set_ending(engine, tokenizer, (Tokens){&end, 1});
    return engine;
}

static void read_what_there_is(Reply *reply, Buffer *answer) {
    char piece[1 * KIB];
    size_t length = 0;

    while (reply_read(reply, piece, sizeof piece, &length) == WRITE_MORE)
        buffer_add(answer, (Text){piece, length});
}

static void check_answer(const Buffer *answer, bool streams) {
    if (answer->overflowed) return;
    CHECK(utf8_is_valid(buffer_text(answer)));

    if (!streams) CHECK(fuzz_is_json(buffer_text(answer)));
    for (const char *at = answer->data; streams && *at; at += strcspn(at, "\n") + 1)
        if (strncmp(at, "data: {", 7) == 0)
            CHECK(fuzz_is_json((Text){at + 6, strcspn(at + 6, "\n")}));
}

static void run(Reply *reply, Engine *engine, const Speaker *speaker, bool streams) {
    static char storage[64 * KIB];
    Buffer answer = buffer_over(storage, sizeof storage);
    reply_start(reply, engine, &waker, 0);

    while (!reply_is_released(reply)) {
        if (speaker->rows > ROWS_MAX || speaker->samples > SAMPLES_MAX) reply_cancel(reply);
        CHECK(engine_step(engine) || reply_is_released(reply));
        if (streams && !reply_first_cancelled(reply)) read_what_there_is(reply, &answer);
    }

    if (reply_first_cancelled(reply)) return;
    read_what_there_is(reply, &answer);
    check_answer(&answer, streams);
}

bool fuzz_one(Text input) {
    static Arena memory;
    static Arena reply_memory;
    const Api *api = apis[fuzz_choice(&input, COUNT(apis))];
    ServedModel model = {.name = "model",
                         .tokenizer = tokenizer,
                         .chat_template = templates[fuzz_choice(&input, COUNT(templates))],
                         .vocab_size = VOCABULARY_SIZE,
                         .max_model_len = CONTEXT};

    Text body = fuzz_part(&input);
    Speaker speaker = {{submit, collect}, .script = input};
    model.engine = make_engine(api, &speaker);

    Catalog catalog = {0};
    catalog_add(&catalog, &(Offer){.model = &model});
    IntakeTask task = {api, &catalog, 1, body, fuzz_arena(&memory, 4 * MIB)};

    IntakeResult result;
    intake_read(&task, &result);
    if (!result.is_accepted) return fuzz_refused(&result.refusal.error);

    Arena measure = {0};
    Arena share = fuzz_arena(&reply_memory, 4 * MIB);
    reply_layout(&measure, api, &result.draft);
    if (measure.used > share.size) return false;

    share.size = measure.used;
    Reply *reply = reply_layout(&share, api, &result.draft);

    /* The next request would overwrite it. */
    POISON(task.workspace.base, task.workspace.used);
    run(reply, model.engine, &speaker, result.draft.streams);
    return true;
}
