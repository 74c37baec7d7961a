#include "engine/pace.h"

#include <math.h>

#include "engine/step.h"

/* Every step reads the weights. Where that alone takes CHUNK_SECONDS, smaller chunks would slow
 * the prompts and not help the streams, so a step may take this many times the shortest. */
#define STRETCH_MAX 2

void pace_record(Pace *pace, const Step *step, double seconds) {
    bool is_shortest = pace->shortest_seconds == 0 || seconds < pace->shortest_seconds;
    if (step->prefill_rows <= CHUNK_ROWS_MIN && is_shortest) pace->shortest_seconds = seconds;

    /* Fewer rows wait on memory, and say little of what one more would cost. */
    if (step->prefill_rows < CHUNK_ROWS_MIN) return;

    double target = fmax(CHUNK_SECONDS, STRETCH_MAX * pace->shortest_seconds);
    double rows = step->batch.row_count * target / (seconds + 1e-6);
    pace->chunk_rows = (uint32_t)fmin(fmax(rows, CHUNK_ROWS_MIN), UINT32_MAX);
}
