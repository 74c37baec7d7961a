/* tenancy.h: the stage that a worker holds, which runs steps from bytes to bytes. */
#ifndef SNUG_CLUSTER_ELASTIC_WORKER_TENANCY_H
#define SNUG_CLUSTER_ELASTIC_WORKER_TENANCY_H

#include "cluster/elastic/link/message.h"
#include "cluster/parcel/parcel.h"
#include "plan/instance.h"

/* A worker receives one step while it computes another. */
#define DESK_TRAYS 2

/* A step comes into a tray, and its output leaves from the same one. */
typedef struct Trays {
    char *bytes[DESK_TRAYS];
    size_t capacity;
} Trays;

/* A worker's stage, but for its threads, kernels and device. The head plans with the same. */
StageSpec lease_spec(const Lease *lease, const Subject *subject);

/* What a worker's process holds besides that stage: lender_demand's `extra_bytes`. */
size_t terms_extra_bytes(const Terms *terms);

/* The part of that which is the link's, with ZeroMQ's buffers. */
size_t tenancy_link_bytes(void);

typedef struct TenancyOptions {
    Lease lease;
    Lender lender;
    Gpu *device;
    const Kernels *kernels;
    const Subject *own;
    ParcelLink link;
    Progress progress;
} TenancyOptions;

/* Zero for none. It stays where it was opened. */
typedef struct Tenancy {
    Lease lease;
    Parcel *parcel;
    Instance instance;
    LenderDemand demand; /* Set even when it did not fit. */
} Tenancy;

/* ERROR_DOES_NOT_FIT if the memory is not there. With no layers it only holds this machine's copy
 * of the model against the head's, and stays closed. */
bool tenancy_open(Tenancy *tenancy, const TenancyOptions *options, Error *err);
void tenancy_close(Tenancy *tenancy);

Trays tenancy_trays(const Tenancy *tenancy);

/* Writes the output over the step in `tray`, and its length over `length`. */
bool tenancy_run(Tenancy *tenancy, char *tray, size_t *length, Error *err);

#endif
