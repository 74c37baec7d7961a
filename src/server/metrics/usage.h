/* usage.h: what is in use now of what was planned. HTTP thread only, once the site is ready. */
#ifndef SNUG_SERVER_METRICS_USAGE_H
#define SNUG_SERVER_METRICS_USAGE_H

#include "server/queue.h"

/* 0 where the system does not tell. */
size_t usage_resident_bytes(void);

size_t usage_device_bytes(const Queue *queue, uint32_t device, Part part);

/* Requests for a model that wait for memory, and so are not the engine's yet. */
uint32_t usage_held_back(const Queue *queue, uint32_t offer);

#endif
