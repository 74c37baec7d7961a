/* families.h: the metrics that there are, and their values now. */
#ifndef SNUG_SERVER_METRICS_FAMILIES_H
#define SNUG_SERVER_METRICS_FAMILIES_H

#include "engine/timings.h"
#include "server/queue.h"

/* What a family has one set of series for. */
typedef enum Scope {
    SCOPE_MODEL,
    SCOPE_DEVICE,
    SCOPE_PROCESS,
} Scope;

/* One model's or one device's series. A histogram's are its buckets, not yet summed. */
typedef struct Reading {
    size_t count;
    double values[HISTOGRAM_BOUNDS_MAX + 1];
    const char *label; /* What tells the series apart, if there can be several. */
    const char *label_values[PART_COUNT];
    double sum;
} Reading;

typedef struct Family {
    const char *name;
    const char *type;
    const char *help;
    void (*read)(const Queue *queue, uint32_t subject, int which, Reading *out);
    Scope scope;
    int which; /* For a histogram, its Measure. */
} Family;

/* They end at one without a name. */
extern const Family metric_families[];

#endif
