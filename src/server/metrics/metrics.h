/* metrics.h: /metrics, in Prometheus's text format. HTTP thread only. */
#ifndef SNUG_SERVER_METRICS_METRICS_H
#define SNUG_SERVER_METRICS_METRICS_H

#include "server/site.h"

/* Written a line at a time as the client reads, since many models make it large. */
Resource metrics_respond(const ResourceRequest *request);

#endif
