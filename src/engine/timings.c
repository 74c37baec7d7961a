#include "engine/timings.h"

#include "base/os.h"
#include "engine/request_state.h"

const double *measure_bounds(Measure measure) {
    static const double SECONDS[HISTOGRAM_BOUNDS_MAX + 1] = {
        0.001, 0.0025, 0.005, 0.01, 0.02, 0.04, 0.06, 0.1, 0.15, 0.25, 0.5,
        0.75,  1,      2.5,   5,    10,   20,   40,   80,  160,  640,  2560};
    static const double TOKENS[HISTOGRAM_BOUNDS_MAX + 1] = {
        1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5, 5e5, 1e6};

    return measure < MEASURE_PROMPT_TOKENS ? SECONDS : TOKENS;
}

static void observe(Timings *timings, Measure measure, double value) {
    Histogram *histogram = &timings->histograms[measure];
    const double *bounds = measure_bounds(measure);

    size_t bucket = 0;
    while (bounds[bucket] > 0 && value > bounds[bucket]) bucket++;

    atomic_fetch_add(&histogram->counts[bucket], 1);
    atomic_store(&histogram->sum, atomic_load(&histogram->sum) + value);
}

void timings_note_arrival(Request *request, double seconds) {
    request->times = (RequestTimes){.arrived = seconds};
}

void timings_note_start(Request *request) {
    request->times.started = os_seconds();
}

static void note_tokens(Timings *timings, RequestTimes *times, uint32_t generated, double now) {
    if (times->generated == 0) {
        times->first_token = now;
        observe(timings, MEASURE_FIRST_TOKEN, now - times->arrived);
    } else {
        observe(timings, MEASURE_BETWEEN_TOKENS, now - times->last_token);
    }
    times->last_token = now;
    times->generated = generated;
}

static void note_end(Timings *timings, const Request *request, double now) {
    const RequestTimes *times = &request->times;
    double prefilled = times->generated > 0 ? times->first_token : now;

    observe(timings, MEASURE_WHOLE, now - times->arrived);
    observe(timings, MEASURE_QUEUE, times->started - times->arrived);
    observe(timings, MEASURE_PREFILL, prefilled - times->started);
    observe(timings, MEASURE_DECODE, now - prefilled);
    if (times->generated > 1)
        observe(timings, MEASURE_PER_TOKEN, (now - prefilled) / (times->generated - 1));

    observe(timings, MEASURE_PROMPT_TOKENS, request->spec.prompt.count);
    observe(timings, MEASURE_GENERATED_TOKENS, times->generated);
}

void timings_note_progress(Timings *timings, Request *request, bool released) {
    if (request->times.arrived == 0) return;
    RequestProgress progress = request_progress(request);
    double now = os_seconds();

    if (progress.generated > request->times.generated)
        note_tokens(timings, &request->times, progress.generated, now);
    if (!released) return;

    atomic_fetch_add(&timings->finished[progress.finish], 1);
    if (progress.finish != FINISH_CANCELLED) note_end(timings, request, now);
}
