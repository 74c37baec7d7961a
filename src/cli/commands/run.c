#include <signal.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/commands.h"
#include "cli/loaded.h"
#include "engine/output.h"

/* The conversation lives where a server would keep request bodies. */
typedef struct Chat {
    const Options *options;
    const ServedModel *model;
    RequestMemory memory;
    json_t *messages;

    const char *new_role; /* For add_message. */
    Text new_content;
} Chat;

static volatile sig_atomic_t interrupted;

static void note_interrupt(int signal_number) {
    (void)signal_number;
    interrupted = 1;
}

static bool append_message(void *context, Error *err) {
    Chat *chat = context;
    json_t *content = json_stringn(chat->new_content.data, chat->new_content.length);
    if (!content) return fail(err, "the text is not valid UTF-8; convert it, as iconv does");

    if (!chat->messages) chat->messages = json_array();
    json_array_append_new(chat->messages,
                          json_pack("{s:s, s:o}", "role", chat->new_role, "content", content));
    return true;
}

static bool add_message(Chat *chat, const char *role, Text content, Error *err) {
    chat->new_role = role;
    chat->new_content = content;
    return json_with_arena(&chat->memory.bodies, append_message, chat, err);
}

static bool make_request(const Chat *chat, Request **request, Error *err) {
    const ServedModel *model = chat->model;
    const Options *options = chat->options;
    Arena workspace = chat->memory.workspace;

    Conversation conversation = {.messages = chat->messages, .add_generation_prompt = true};
    RequestSpec spec = {.sampling = model->default_sampling, .starts_text = true};
    Text prompt;
    if (!chat_template_render(model->chat_template, &conversation, &workspace, &prompt, err) ||
        !tokenizer_encode(model->tokenizer, prompt, false, &workspace, &spec.prompt, err))
        return false;

    if (spec.prompt.count == 0) return fail(err, "the chat template wrote nothing; check it");
    if (spec.prompt.count >= model->max_model_len)
        return fail(err,
                    "the conversation is %u tokens, and the context is %u; shorten it, or raise "
                    "--max-model-len",
                    spec.prompt.count, model->max_model_len);

    spec.max_tokens = model->max_model_len - spec.prompt.count;
    if (options->max_tokens) spec.max_tokens = min_u32(spec.max_tokens, options->max_tokens);
    if (options->temperature >= 0) spec.sampling.temperature = options->temperature;
    spec.sampling.seed = options->seed == UINT32_MAX ? os_random() : options->seed;

    Arena requests = chat->memory.requests;
    *request = request_layout(&requests, &spec);
    return true;
}

/* A model's output must not be able to drive the terminal. */
static void print_text(Text text, bool to_terminal) {
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        if (!to_terminal || (unsigned char)c >= ' ' || c == '\n' || c == '\t') putchar(c);
    }
    fflush(stdout);
}

static Buffer workspace_buffer(const Chat *chat) {
    return buffer_over((char *)chat->memory.workspace.base, chat->memory.body_bytes_max);
}

/* Prints the answer as it comes. Ctrl-C ends the answer and not the chat. */
static bool answer(Chat *chat, Error *err) {
    Request *request = NULL;
    if (!make_request(chat, &request, err)) return false;

    Engine *engine = chat->model->engine;
    Buffer reply = workspace_buffer(chat);
    OutputReader reader;
    output_open(&reader, request, chat->model->tokenizer, false);

    interrupted = 0;
    void (*usual_handler)(int) = signal(SIGINT, note_interrupt);
    engine_submit(engine, request, (Listener){0});

    OutputEvent event;
    for (OutputStatus status; (status = output_next(&reader, &event)) != OUTPUT_END;) {
        if (status == OUTPUT_TOKEN) {
            print_text(event.text, isatty(STDOUT_FILENO));
            buffer_add(&reply, event.text);
            continue;
        }
        if (interrupted) engine_cancel(engine, request);
        engine_step(engine);
    }

    signal(SIGINT, usual_handler);
    putchar('\n');
    return add_message(chat, "assistant", buffer_text(&reply), err);
}

/* Up to the byte `end`, or with EOF all of it. */
static bool read_input(const Chat *chat, int end, Text *text, Error *err) {
    Buffer input = workspace_buffer(chat);
    for (int c; !input.overflowed && (c = getchar()) != EOF && c != end;)
        buffer_add_char(&input, (char)c);

    *text = buffer_text(&input);
    return !input.overflowed ||
           fail(err, "the input is over %s; shorten it, or raise --max-model-len",
                size_text(input.capacity).text);
}

static bool ask(Chat *chat, Text question, Error *err) {
    return add_message(chat, "user", question, err) && answer(chat, err);
}

static bool converse(Chat *chat, Error *err) {
    log_info("Ctrl-C stops an answer, and Ctrl-D leaves");

    for (;;) {
        fputs("\n> ", stderr);

        Text line;
        if (!read_input(chat, '\n', &line, err)) return false;
        if (line.length > 0 && !ask(chat, line, err)) return false;
        if (feof(stdin) || ferror(stdin)) break;
    }

    fputc('\n', stderr);
    return true;
}

static bool chat_with(void *context, const Instance *instance, const Plan *plan, Error *err) {
    (void)plan;
    const Options *options = context;
    Chat chat = {
        .options = options, .model = &instance->models[0], .memory = instance->request_memory};

    if (!chat.model->tokenizer)
        return fail(err, "%s has no tokenizer.json; copy it from the model's repository",
                    options->models[0]);
    if (!chat.model->chat_template)
        return fail(err, "%s has no chat template; pass --chat-template FILE", options->models[0]);
    if (options->system && !add_message(&chat, "system", text_of(options->system), err))
        return false;

    if (options->prompt) return ask(&chat, text_of(options->prompt), err);
    if (isatty(STDIN_FILENO)) return converse(&chat, err);

    Text piped;
    if (!read_input(&chat, EOF, &piped, err)) return false;
    if (piped.length == 0)
        return fail_as(err, ERROR_USAGE, "there is no prompt; give one after MODEL, or pipe it in");
    return ask(&chat, piped, err);
}

bool command_run(const Options *options, Error *err) {
    Options alone = *options;
    if (!alone.plan.each.sizes.max_num_seqs) alone.plan.each.sizes.max_num_seqs = 1;

    return loaded_run(&alone, chat_with, &alone, err);
}
