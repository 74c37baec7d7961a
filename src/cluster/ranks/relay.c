/* A message is a step's length, the step, and the rows passed on. An empty one says to stop. */
#include "cluster/ranks/relay.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "cluster/wire/step.h"

struct Relay {
    Pipeline pipeline;
    World *world;
    PipelineStage *stage;

    WireModel model;
    LayerRange layers;
    uint32_t group_size;

    /* A step stays at its start, while the rows that came with it give way to this stage's. */
    WireWriter message;
    StepInbox *steps;
    PassedInbox *passed;

    /* On the first rank of a pipeline, and on the one that sends the results. */
    WireWriter results;
    ResultInbox *result_inbox;
    Transfer awaited; /* The oldest step's results. */
    uint32_t in_flight;

    const SampleResult *own_results; /* Where there is one stage. */
};

static bool is_first_stage(const Relay *relay) {
    return relay->layers.first == 0;
}

static bool is_last_stage(const Relay *relay) {
    return relay->layers.end == relay->model.shape->layer_count;
}

static WireWriter writer_layout(Arena *host, size_t bytes) {
    return (WireWriter){.data = arena_take(host, bytes, 1), .capacity = bytes};
}

void *relay_layout(Arena *host, const StageSpec *spec) {
    WireModel model = {spec->shape, spec->sizes};
    Relay relay = {
        .model = model, .layers = spec->layers, .group_size = max_u32(spec->share_count, 1)};

    bool is_pipeline = !is_first_stage(&relay) || !is_last_stage(&relay);
    bool has_engine = is_first_stage(&relay) && spec->share_index == 0;
    bool samples = is_last_stage(&relay) && spec->share_index == 0;

    size_t step_bytes = add_sat(sizeof(uint32_t), wire_step_bytes_max(model, true));
    relay.message =
        writer_layout(host, add_sat(step_bytes, is_pipeline ? wire_passed_bytes_max(model) : 0));

    /* The search for a plan measures only the first rank of a group, so that has no less. */
    if (!has_engine || relay.group_size > 1)
        relay.steps = step_inbox_layout(host, model, is_last_stage(&relay));
    if (!is_first_stage(&relay)) relay.passed = passed_inbox_layout(host, model);

    if (has_engine != samples) relay.results = writer_layout(host, wire_results_bytes_max(model));
    if (has_engine && !samples) relay.result_inbox = result_inbox_layout(host, model);
    return arena_keep(host, &relay, sizeof relay);
}

static Text written(const WireWriter *writer) {
    CHECK(!writer->overflowed);
    return (Text){writer->data, writer->length};
}

/* The ranks agreed on a version and a plan, so this is a fault of the link or of snug. */
static _Noreturn void give_up(const Relay *relay, const Error *err) {
    const World *world = relay->world;
    log_error("rank %u on %s: %s", world->rank, world->host_names[world->rank].text, err->message);
    _exit(EXIT_FAILURE);
}

static StageOutput run(const Relay *relay, const Step *step, const StageOutput *before) {
    relay->stage->submit(relay->stage, step, before);
    return relay->stage->collect(relay->stage, step);
}

static void send_on(const Relay *relay, Text message) {
    world_send(relay->world, message, relay->world->rank + relay->group_size, CHANNEL_STEPS);
}

/* The first rank. */

static void send_to_group(const Relay *relay, Text message) {
    for (uint32_t rank = 1; rank < relay->group_size; rank++)
        world_send(relay->world, message, rank, CHANNEL_STEPS);
}

/* Sends wait for their receiver, so a full ring would stand still without this place for one. */
static void await_results(Relay *relay) {
    World *world = relay->world;
    world->transport->receive(&relay->awaited, relay->results.data, relay->results.capacity,
                              world->count - relay->group_size, CHANNEL_RESULTS);
}

static void write_step(Relay *relay, const Step *step) {
    WireWriter *message = &relay->message;
    message->length = sizeof(uint32_t);
    wire_put_step(message, relay->model, step, true);

    WireWriter front = {.data = message->data, .capacity = sizeof(uint32_t)};
    wire_put_u32(&front, (uint32_t)(message->length - sizeof(uint32_t)));
}

static void submit(Pipeline *pipeline, const Step *step) {
    Relay *relay = (Relay *)pipeline;
    write_step(relay, step);
    send_to_group(relay, written(&relay->message));

    StageOutput output = run(relay, step, NULL);
    relay->own_results = output.results;
    if (is_last_stage(relay)) return;

    if (relay->in_flight++ == 0) await_results(relay);
    wire_put_passed(&relay->message, step, &output);
    send_on(relay, written(&relay->message));
}

static const SampleResult *collect(Pipeline *pipeline, const Step *step) {
    Relay *relay = (Relay *)pipeline;
    if (is_last_stage(relay)) return relay->own_results;

    world_wait(relay->world, &relay->awaited);
    WireReader reader = {.rest = {relay->results.data, relay->awaited.received_bytes}};

    Error err;
    const SampleResult *results = wire_get_results(&reader, relay->result_inbox, step, &err);
    if (!results) give_up(relay, &err);

    if (--relay->in_flight > 0) await_results(relay);
    return results;
}

void relay_connect(Relay *relay, World *world, PipelineStage *stage) {
    relay->pipeline = (Pipeline){submit, collect};
    relay->world = world;
    relay->stage = stage;
}

Pipeline *relay_pipeline(Relay *relay) {
    return &relay->pipeline;
}

void relay_stop(Relay *relay) {
    while (relay->in_flight > 0) {
        world_wait(relay->world, &relay->awaited);
        if (--relay->in_flight > 0) await_results(relay);
    }

    send_to_group(relay, text_of(""));
    if (!is_last_stage(relay)) send_on(relay, text_of(""));
}

/* The other ranks. */

static void send_results(Relay *relay, const Step *step, const SampleResult *results) {
    relay->results.length = 0;
    wire_put_results(&relay->results, relay->model, step, results);
    world_send(relay->world, written(&relay->results), 0, CHANNEL_RESULTS);
}

static void take_turn(Relay *relay, Text message) {
    WireReader reader = {.rest = message};
    WireReader step_reader = {.rest = wire_get_text(&reader, UINT32_MAX)};
    relay->message.length = message.length - reader.rest.length;

    Error err;
    const Step *step = wire_get_step(&step_reader, relay->steps, &err);
    if (!step) give_up(relay, &err);

    const StageOutput *before = NULL;
    if (!is_first_stage(relay)) {
        before = wire_get_passed(&reader, relay->passed, step, relay->layers.first, &err);
        if (!before) give_up(relay, &err);
    }

    StageOutput output = run(relay, step, before);
    if (output.results) send_results(relay, step, output.results);
    if (is_last_stage(relay)) return;

    wire_put_passed(&relay->message, step, &output);
    send_on(relay, written(&relay->message));
}

void relay_follow(Relay *relay) {
    World *world = relay->world;
    uint32_t from = is_first_stage(relay) ? 0 : world->rank - relay->group_size;

    for (;;) {
        Text message =
            world_receive(world, relay->message.data, relay->message.capacity, from, CHANNEL_STEPS);
        if (message.length == 0) break;
        take_turn(relay, message);
    }

    if (!is_last_stage(relay)) send_on(relay, text_of(""));
}
