#include <signal.h>

#include "base/os.h"
#include "cli/commands.h"
#include "cli/planned.h"
#include "plan/instance.h"
#include "server/server.h"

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

/* A GPU driver's threads do not block signals, so one of them may be the first to get one. */
static void pass_signal_on(int number) {
    pthread_kill(waiting_thread, number);
}

/* Until now a signal simply ends the process, which leaves nothing behind that matters. */
static bool serve_until_signal(Server *server, Engine *engine, const Service *service,
                               const Options *options, double started, Error *err) {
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

    log_info("ready after %.1f s; the OpenAI base URL is %s/v1", os_seconds() - started,
             server_url(server));

    int received = 0;
    sigwait(&signals, &received);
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

static bool load_and_serve(Planned *planned, const Options *options, double started, Error *err) {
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
    if (!server) return false;
    log_info("listening on %s", server_url(server));

    Instance instance;
    if (!planned_load(planned, options, (Progress){report_progress, server}, &instance, err)) {
        server_stop(server);
        return false;
    }

    Service service = {instance.request_memory, buffer_text(&planned->json), &planned->plan};
    offer_models(server, &instance, options);
    bool served =
        serve_until_signal(server, instance.models[0].engine, &service, options, started, err);

    engine_stop(instance.models[0].engine);
    server_stop(server);
    instance_close(&instance);
    return served;
}

bool command_serve(const Options *options, Error *err) {
    double started = os_seconds();
    signal(SIGPIPE, SIG_IGN);

    Planned planned;
    bool served = planned_open(&planned, options, err) &&
                  planned_show(&planned, options, stderr, err) &&
                  load_and_serve(&planned, options, started, err);

    planned_close(&planned);
    return served;
}
