/* The only file that includes or links MPI. */
#include <limits.h>
#include <mpi.h>

#include "cluster/ranks/transport.h"

_Static_assert(sizeof(MPI_Request) <= sizeof((Transfer){0}.request), "a transfer holds a request");

static MPI_Comm group;

static MPI_Request *begin(Transfer *transfer) {
    *transfer = (Transfer){0};
    return (MPI_Request *)transfer->request;
}

static int as_int(size_t count) {
    CHECK(count <= INT_MAX);
    return (int)count;
}

static bool start(uint32_t *rank, uint32_t *count) {
    int threading = 0;
    int own = 0;
    int size = 0;

    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    *rank = (uint32_t)own;
    *count = (uint32_t)size;
    return threading == MPI_THREAD_MULTIPLE;
}

static void form_groups(uint32_t size) {
    int own = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    MPI_Comm_split(MPI_COMM_WORLD, own / as_int(size), own, &group);
}

static void finish(void) {
    MPI_Finalize();
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): is_done ends each request.

static void send_bytes(Transfer *transfer, const void *data, size_t bytes, uint32_t to,
                       Channel channel) {
    MPI_Isend(data, as_int(bytes), MPI_BYTE, as_int(to), (int)channel, MPI_COMM_WORLD,
              begin(transfer));
}

static void receive_bytes(Transfer *transfer, void *data, size_t capacity, uint32_t from,
                          Channel channel) {
    MPI_Irecv(data, as_int(min_size(capacity, INT_MAX)), MPI_BYTE, as_int(from), (int)channel,
              MPI_COMM_WORLD, begin(transfer));
    transfer->receives = true;
}

static bool has_arrived(uint32_t from, Channel channel) {
    int found = 0;
    MPI_Iprobe(as_int(from), (int)channel, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    return found;
}

static void exchange(Transfer *transfer, const void *own, size_t bytes, void *all) {
    MPI_Iallgather(own, as_int(bytes), MPI_BYTE, all, as_int(bytes), MPI_BYTE, MPI_COMM_WORLD,
                   begin(transfer));
}

static void gather(Transfer *transfer, const float *own, size_t count, float *all) {
    MPI_Igather(own, as_int(count), MPI_FLOAT, all, as_int(count), MPI_FLOAT, 0, group,
                begin(transfer));
}

// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static bool is_done(Transfer *transfer) {
    int done = 0;
    MPI_Status status;
    MPI_Test((MPI_Request *)transfer->request, &done, &status);

    if (done && transfer->receives) {
        int bytes = 0;
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        transfer->received_bytes = (size_t)bytes;
    }
    return done;
}

__attribute__((visibility("default"))) const Transport snug_mpi_plugin = {
    .version = TRANSPORT_VERSION,
    .launcher = SNUG_MPI_LAUNCHER,
    .start = start,
    .form_groups = form_groups,
    .finish = finish,
    .send = send_bytes,
    .receive = receive_bytes,
    .has_arrived = has_arrived,
    .exchange = exchange,
    .gather = gather,
    .is_done = is_done,
};
