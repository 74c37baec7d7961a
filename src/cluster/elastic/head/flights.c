#include "cluster/elastic/head/flights.h"

#include <pthread.h>

#include "cluster/elastic/worker/tenancy.h"

typedef struct Flight {
    const Step *step;

    /* What the last stage so far gave. The step for the next one is written just before it. */
    char *carried;
    size_t carried_bytes;

    ResultInbox *inbox;
    const SampleResult *results;
} Flight;

/* One stage's traffic. Steps are numbered from the opening. */
typedef struct Leg {
    LayerRange layers;
    uint64_t sent;
    uint64_t returned;
    Outgoing step;
    Incoming output;
} Leg;

struct Flights {
    Pipeline pipeline;
    WireModel model;
    Waker *relay;
    Flight ring[FLIGHTS_MAX];
    size_t carried_bytes_max;

    Leg legs[LENDERS_MAX];
    uint32_t leg_count;

    pthread_mutex_t lock; /* For what follows. */
    pthread_cond_t has_news;
    bool is_open;
    bool is_lost;
    uint64_t submitted;
    uint64_t landed;
    uint64_t collected;
};

static Flight *flight_of(Flights *flights, uint64_t number) {
    return &flights->ring[number % engine_depth_max(flights->model.sizes)];
}

static void submit(Pipeline *pipeline, const Step *step) {
    Flights *flights = (Flights *)pipeline;
    pthread_mutex_lock(&flights->lock);

    if (!flights->is_open) flights->is_lost = true;
    if (!flights->is_lost) {
        CHECK(flights->submitted - flights->collected < engine_depth_max(flights->model.sizes));
        Flight *flight = flight_of(flights, flights->submitted++);
        flight->step = step;
        flight->carried_bytes = 0;
    }

    pthread_mutex_unlock(&flights->lock);
    waker_wake(flights->relay);
}

static const SampleResult *collect(Pipeline *pipeline, const Step *step) {
    Flights *flights = (Flights *)pipeline;
    const SampleResult *results = NULL;

    pthread_mutex_lock(&flights->lock);
    while (!flights->is_lost && flights->landed == flights->collected)
        pthread_cond_wait(&flights->has_news, &flights->lock);

    if (!flights->is_lost) {
        const Flight *flight = flight_of(flights, flights->collected++);
        CHECK(flight->step == step);
        results = flight->results;
    }

    flights->is_lost = false;
    pthread_mutex_unlock(&flights->lock);
    return results;
}

Flights *flights_layout(Arena *arena, WireModel model, Waker *relay) {
    size_t step_bytes = wire_step_bytes_max(model, true);
    Flights flights = {
        .pipeline = {submit, collect},
        .model = model,
        .relay = relay,
        .carried_bytes_max = max_size(wire_passed_bytes_max(model), wire_results_bytes_max(model)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_news = PTHREAD_COND_INITIALIZER,
    };
    CHECK(engine_depth_max(model.sizes) <= FLIGHTS_MAX);

    for (uint32_t i = 0; i < engine_depth_max(model.sizes); i++) {
        char *bytes = arena_take(arena, add_sat(step_bytes, flights.carried_bytes_max), 1);
        flights.ring[i].carried = bytes ? bytes + step_bytes : NULL;
        flights.ring[i].inbox = result_inbox_layout(arena, model);
    }
    return arena_keep(arena, &flights, sizeof flights);
}

Pipeline *flights_pipeline(Flights *flights) {
    return &flights->pipeline;
}

void flights_open(Flights *flights, const Allocation *allocation) {
    flights->leg_count = allocation->stage_count;
    for (uint32_t i = 0; i < flights->leg_count; i++)
        flights->legs[i] = (Leg){.layers = allocation->stages[i].layers};

    pthread_mutex_lock(&flights->lock);
    flights->is_open = true;
    pthread_mutex_unlock(&flights->lock);
}

void flights_close(Flights *flights) {
    flights->leg_count = 0;

    pthread_mutex_lock(&flights->lock);
    flights->is_lost |= flights->is_open;
    flights->is_open = false;
    flights->submitted = flights->landed = flights->collected = 0;
    pthread_cond_signal(&flights->has_news);
    pthread_mutex_unlock(&flights->lock);
}

static bool is_last(const Flights *flights, uint32_t stage) {
    return stage + 1 == flights->leg_count;
}

/* The steps that the stages before this one are done with. */
static uint64_t count_arrived(Flights *flights, uint32_t stage) {
    if (stage > 0) return flights->legs[stage - 1].returned;

    pthread_mutex_lock(&flights->lock);
    uint64_t submitted = flights->submitted;
    pthread_mutex_unlock(&flights->lock);
    return submitted;
}

static Text write_step(const Flights *flights, const Flight *flight, bool with_samples) {
    WireWriter counter = {0};
    wire_put_step(&counter, flights->model, flight->step, with_samples);
    CHECK(counter.length <= wire_step_bytes_max(flights->model, true));

    WireWriter writer = {.data = flight->carried - counter.length, .capacity = counter.length};
    wire_put_step(&writer, flights->model, flight->step, with_samples);
    return (Text){writer.data, writer.length + flight->carried_bytes};
}

bool flights_find_piece(Flights *flights, uint32_t stage, Piece *piece) {
    Leg *leg = &flights->legs[stage];

    if (!leg->step.whole.data) {
        if (leg->sent - leg->returned == DESK_TRAYS || leg->sent == count_arrived(flights, stage))
            return false;
        leg->step.whole =
            write_step(flights, flight_of(flights, leg->sent), is_last(flights, stage));
    }

    *piece = outgoing_piece(&leg->step);
    return true;
}

void flights_mark_sent(Flights *flights, uint32_t stage) {
    Leg *leg = &flights->legs[stage];
    if (outgoing_advance(&leg->step)) leg->sent++;
}

/* Here, and not in the next worker, so that the one at fault is the one that goes. */
static bool check_output(Flights *flights, uint32_t stage, Flight *flight, Text output,
                         Error *err) {
    WireReader reader = {.rest = output};

    if (is_last(flights, stage)) {
        flight->results = wire_get_results(&reader, flight->inbox, flight->step, err);
        if (!flight->results) return false;
    } else if (!wire_check_passed(&reader, flights->model, flight->step,
                                  flights->legs[stage].layers.end, err)) {
        return false;
    }
    return wire_read_whole(&reader) || fail(err, "a step's output has bytes left over");
}

bool flights_take_piece(Flights *flights, uint32_t stage, Piece piece, Error *err) {
    if (!flights_wait_on(flights, stage)) return fail(err, "an output came for no step");

    Leg *leg = &flights->legs[stage];
    Flight *flight = flight_of(flights, leg->returned);
    Text output;
    if (!incoming_add(&leg->output, piece, flight->carried, flights->carried_bytes_max, &output,
                      err))
        return false;

    if (!output.data) return true;
    if (!check_output(flights, stage, flight, output, err)) return false;

    flight->carried_bytes = output.length;
    leg->returned++;
    if (!is_last(flights, stage)) return true;

    pthread_mutex_lock(&flights->lock);
    flights->landed++;
    pthread_mutex_unlock(&flights->lock);
    pthread_cond_signal(&flights->has_news);
    return true;
}

bool flights_wait_on(const Flights *flights, uint32_t stage) {
    return stage < flights->leg_count && flights->legs[stage].returned < flights->legs[stage].sent;
}
