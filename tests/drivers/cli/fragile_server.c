/* snug serve, with a front and two stages that are each loaded as a machine would load its part,
 * and three steps in flight. It waits for a first line of standard input, and then obeys these:
 *   every N               loses its stages every N steps, and comes back at once
 *   break N GRACE REASON  loses them after N more steps, and is unavailable
 *   resume
 *   plan TEXT             replaces the plan with one of no devices */
#include <stdio.h>
#include <stdlib.h>

#include "base/os.h"
#include "cli/serving.h"

#define DEPTH 3
#define LINE_BYTES 512

typedef struct Fragile {
    Pipeline pipeline;
    Server *server;
    Planned planned;
    StageSpec whole;

    Instance front;
    Instance stages[2];
    uint32_t cut;
    uint32_t in_flight;
    uint32_t most_in_flight;

    pthread_mutex_t lock; /* Guards the rest. */
    unsigned long period;
    unsigned long steps_left; /* Until the next loss; 0 for none. */
    double grace_seconds;
    char reason[LINE_BYTES];
} Fragile;

static Fragile fragile;

static void open_part(Instance *instance, LayerRange layers, bool omits_front) {
    StageSpec spec = fragile.whole;
    spec.layers = layers;
    spec.omits_front = omits_front;

    Error err;
    InstanceOptions options = {.models = {{.name = fragile.planned.names[0]}}};
    if (instance_open_part(instance, &spec, &options, &err)) return;

    log_error("%s", err.message);
    exit(1);
}

/* With empty caches, and cut at the next layer. */
static void open_stages(void) {
    uint32_t layer_count = fragile.whole.shape->layer_count;
    fragile.cut = fragile.cut % (layer_count - 1) + 1;

    open_part(&fragile.stages[0], (LayerRange){0, fragile.cut}, true);
    open_part(&fragile.stages[1], (LayerRange){fragile.cut, layer_count}, true);
    pipeline_append(&fragile.stages[0].layouts[0].stage.link,
                    &fragile.stages[1].layouts[0].stage.link);
}

static void close_stages(void) {
    for (size_t i = 0; i < COUNT(fragile.stages); i++) instance_close(&fragile.stages[i]);
}

static bool is_lost_now(void) {
    pthread_mutex_lock(&fragile.lock);
    bool is_lost = fragile.steps_left > 0 && --fragile.steps_left == 0;

    if (is_lost && fragile.period > 0)
        fragile.steps_left = fragile.period;
    else if (is_lost)
        engine_suspend(fragile.front.models[0].engine, fragile.reason, fragile.grace_seconds);
    pthread_mutex_unlock(&fragile.lock);
    return is_lost;
}

/* A step runs as late as it may, after those behind it were built. */
static void submit(Pipeline *pipeline, const Step *step) {
    (void)pipeline, (void)step;
    if (++fragile.in_flight <= fragile.most_in_flight) return;

    fragile.most_in_flight = fragile.in_flight;
    log_info("%u in flight", fragile.in_flight);
}

static const SampleResult *collect(Pipeline *pipeline, const Step *step) {
    (void)pipeline;
    if (is_lost_now()) {
        fragile.in_flight = 0;
        close_stages();
        open_stages();
        return NULL;
    }

    fragile.in_flight--;
    LocalPipeline local = local_pipeline(&fragile.stages[0].layouts[0].stage.link);
    local.pipeline.submit(&local.pipeline, step);
    return local.pipeline.collect(&local.pipeline, step);
}

static void plan_losses(char *words, bool repeats) {
    pthread_mutex_lock(&fragile.lock);
    fragile.steps_left = strtoul(words, &words, 10);
    fragile.period = repeats ? fragile.steps_left : 0;
    fragile.grace_seconds = strtod(words, &words);
    snprintf(fragile.reason, sizeof fragile.reason, "%s", words + strspn(words, " "));
    pthread_mutex_unlock(&fragile.lock);
}

/* The one before is spoiled as soon as the server allows. */
static void replace_plan(const char *text) {
    static Plan plan;
    static char texts[2][LINE_BYTES];
    static uint32_t count;

    if (count == 0) {
        plan = fragile.planned.plan;
        plan.device_count = 0;
    }

    char *next = texts[count++ % 2];
    snprintf(next, LINE_BYTES, "%s", text);
    server_replace_plan(fragile.server, &plan, text_of(next));
    memset(texts[count % 2], '?', LINE_BYTES);
}

static void *obey(void *unused) {
    for (char line[LINE_BYTES]; fgets(line, sizeof line, stdin);) {
        char *rest = line + strcspn(line, " \n");
        *rest++ = '\0';
        rest[strcspn(rest, "\n")] = '\0';

        if (strcmp(line, "resume") == 0)
            engine_resume(fragile.front.models[0].engine, DEPTH);
        else if (strcmp(line, "plan") == 0)
            replace_plan(rest);
        else
            plan_losses(rest, strcmp(line, "every") == 0);
        log_info("obeyed");
    }
    return unused;
}

static bool serve(const Options *options, Error *err) {
    fragile.server = serving_listen(options, err);
    if (!fragile.server) return false;

    char line[LINE_BYTES];
    server_report_waiting(fragile.server, "no machine has joined");
    CHECK(fgets(line, sizeof line, stdin));

    fragile.whole = fragile.planned.plan.models[0].whole;
    fragile.whole.sizes.depth_max = DEPTH;
    open_part(&fragile.front, (LayerRange){0, 0}, false);
    open_stages();
    engine_set_pipeline(fragile.front.models[0].engine, &fragile.pipeline, DEPTH);

    pthread_t thread;
    CHECK(os_thread_start(&thread, MIB, obey, NULL, err));
    pthread_detach(thread);

    bool served = serving_run(fragile.server, &fragile.front, &fragile.planned, options, 0, err);
    CHECK(fragile.in_flight == 0);
    close_stages();
    instance_close(&fragile.front);
    return served;
}

int main(int argc, char **argv) {
    fragile.pipeline = (Pipeline){submit, collect};
    pthread_mutex_init(&fragile.lock, NULL);

    Error err = {0};
    Options options;
    bool done = options_parse(argc, argv, &options, &err) &&
                planned_open(&fragile.planned, &options, &err) && serve(&options, &err);

    if (!done) log_error("%s", err.message);
    planned_close(&fragile.planned);
    options_close(&options);
    return done ? 0 : 1;
}
