/* transport.h: the few calls of MPI that ranks use. MPI is optional, so they are in a plug-in.
 * None waits for another rank but `start`, `form_groups` and `finish`. A fault ends the job. */
#ifndef SNUG_CLUSTER_RANKS_TRANSPORT_H
#define SNUG_CLUSTER_RANKS_TRANSPORT_H

#include "base/size.h"

#define MPI_PLUGIN_FILE "snug-mpi.so"
#define MPI_PLUGIN_VARIABLE "SNUG_MPI_PLUGIN"

/* Raise it with any change to the structs below. */
#define TRANSPORT_VERSION 2

typedef enum Channel {
    CHANNEL_STEPS,
    CHANNEL_RESULTS,
    CHANNEL_BEATS,
    CHANNEL_SUMS,
} Channel;

/* A call in progress. Its buffers are MPI's until `is_done`. */
typedef struct Transfer {
    uint64_t request[2];
    bool receives;
    size_t received_bytes;
} Transfer;

/* What the plug-in exports, as `snug_mpi_plugin`. */
typedef struct Transport {
    uint32_t version;
    const char *launcher; /* The path of this MPI's mpirun. */

    /* False for an MPI that two threads cannot use at once. */
    bool (*start)(uint32_t *rank, uint32_t *count);
    void (*form_groups)(uint32_t size); /* Of consecutive ranks. */
    void (*finish)(void);

    void (*send)(Transfer *, const void *data, size_t bytes, uint32_t to, Channel);
    void (*receive)(Transfer *, void *data, size_t capacity, uint32_t from, Channel);
    bool (*has_arrived)(uint32_t from, Channel);

    /* Among all ranks: each gets every rank's `own`, in order. */
    void (*exchange)(Transfer *, const void *own, size_t bytes, void *all);

    /* Within the group. */
    void (*gather)(Transfer *, const float *own, size_t count, float *all);

    bool (*is_done)(Transfer *);
} Transport;

/* The plug-in is at MPI_PLUGIN_VARIABLE, beside the program, or in ../lib/snug. */
const Transport *transport_load(Error *err);

#endif
