#include "cli/serving.h"

#include <signal.h>
#include <unistd.h>

#include "base/os.h"

static void report_progress(void *server, const char *label, uint64_t done, uint64_t total) {
    server_report_progress(server, label, done, total);
    log_progress(NULL, label, done, total);
}

static void describe_limits(const ServedModel *model) {
    if (!model->tokenizer)
        log_warning("%s has no tokenizer.json, so prompts must be token ids", model->name);
    else if (!model->chat_template && engine_embedding_dims(model->engine) == 0)
        log_warning("%s has no chat template; for chat requests, pass --chat-template FILE",
                    model->name);
}

static void offer_models(Server *server, const Instance *instance, const Options *options) {
    for (uint32_t i = 0; i < instance->model_count; i++) {
        Offer offer = {.model = &instance->models[i],
                       .requests = instance->layouts[i].request_memory.requests,
                       .api_key = options->own[i].api_key};
        server_offer(server, &offer);
        describe_limits(offer.model);
    }
}

static pthread_t waiting_thread;
static _Atomic bool is_stopping;

/* A GPU driver's threads do not block signals, so one of them may be the first to get one. */
static void pass_signal_on(int number) {
    pthread_kill(waiting_thread, number);
}

/* Until now a signal simply ends the process, which leaves nothing behind that matters. */
static bool serve_until_signal(Server *server, Engine *engine, const Service *service,
                               const Options *options, const Backer *backer, Error *err) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    waiting_thread = pthread_self();
    void (*on_interrupt)(int) = signal(SIGINT, pass_signal_on);
    void (*on_termination)(int) = signal(SIGTERM, pass_signal_on);

    if (!engine_start(engine, err)) return false;
    server_ready(server, service);
    if (!backer->start(backer->context, err)) return false;

    int received = 0;
    sigwait(&signals, &received);
    is_stopping = true;
    log_info("stopping");

    /* A second signal ends it at once. */
    signal(SIGINT, on_interrupt);
    signal(SIGTERM, on_termination);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    if (received == SIGTERM) server_drain(server, options->shutdown_timeout);
    return true;
}

static bool models_have_keys(const Options *options) {
    for (uint32_t i = 0; i < options->model_count; i++)
        if (!options->own[i].api_key) return false;
    return true;
}

Server *serving_listen(const Options *options, Error *err) {
    ServerOptions listening = {
        .host = options->host,
        .port = (uint16_t)options->port,
        .api_key = options->api_key,
        .allowed_origins = options->allowed_origins,
        .certificate_path = options->ssl_certfile,
        .key_path = options->ssl_keyfile,
        .idle_seconds = options->idle_timeout,
        .models_have_keys = models_have_keys(options),
    };

    Server *server = server_start(&listening, err);
    if (server) log_info("listening on %s", server_url(server));
    return server;
}

Progress serving_progress(Server *server) {
    return (Progress){report_progress, server};
}

void serving_announce(const Server *server, double started) {
    log_info("ready after %.1f s; the OpenAI base URL is %s/v1", os_seconds() - started,
             server_url(server));
}

bool serving_run_with(Server *server, const Instance *instance, const Planned *planned,
                      const Options *options, const Backer *backer, Error *err) {
    Service service = {instance->request_memory, buffer_text(&planned->json), &planned->plan};
    Engine *engine = instance->models[0].engine;

    offer_models(server, instance, options);
    bool served = serve_until_signal(server, engine, &service, options, backer, err);

    if (backer->stop) backer->stop(backer->context);
    engine_stop(engine);
    server_stop(server);
    return served;
}

typedef struct Announcement {
    const Server *server;
    double started;
} Announcement;

static bool announce(void *context, Error *err) {
    (void)err;
    const Announcement *announcement = context;

    serving_announce(announcement->server, announcement->started);
    return true;
}

bool serving_run(Server *server, const Instance *instance, const Planned *planned,
                 const Options *options, double started, Error *err) {
    Backer backer = {announce, .context = &(Announcement){server, started}};
    return serving_run_with(server, instance, planned, options, &backer, err);
}

void serving_ask_to_stop(void) {
    if (!is_stopping) kill(getpid(), SIGTERM);
}
