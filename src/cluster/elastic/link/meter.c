#include "cluster/elastic/link/meter.h"

#include <netinet/in.h>
#include <sys/socket.h>

#ifdef __linux__
#include <linux/tcp.h>
#endif

#include "cluster/elastic/link/socket.h"

/* Full queues hold a sound peer back at half of this, however long its messages wait. */
#define UNFINISHED_BYTES_MAX (2 * CONNECTION_BUSY_BYTES)

static uint64_t received_bytes(int descriptor) {
#ifdef __linux__
    struct tcp_info info = {0};
    socklen_t length = sizeof info;

    if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &length) == 0)
        return info.tcpi_bytes_received;
#endif
    (void)descriptor;
    return 0;
}

void meter_reset(Meter *meter) {
    meter->bytes_at_reset = received_bytes(meter->descriptor);
}

bool meter_has_tripped(const Meter *meter) {
    return received_bytes(meter->descriptor) > meter->bytes_at_reset + UNFINISHED_BYTES_MAX;
}
