#include "cluster/ranks/watchdog.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os.h"

/* Silence is counted in ticks and not on the clock, so a job that was suspended goes on. */
#define TICKS_PER_SECOND 4
#define USUAL_SILENCE_SECONDS 5
#define SILENCE_SECONDS_MAX 86400

/* The others wait this much longer, so that the first rank is usually the one to say why. */
#define DEFERENCE_SECONDS 2

#define STACK_BYTES (512 * KIB)

typedef enum Beat {
    BEAT_ALIVE,
    BEAT_ASKS_TO_STOP,
} Beat;

typedef struct Peer {
    Transfer outgoing;
    bool is_sending;
    uint8_t beat;
    uint32_t silent_ticks;
} Peer;

struct Watchdog {
    const World *world;
    void (*stop)(void);
    uint32_t silence_seconds;
    pthread_t thread;
    _Atomic bool is_stopping;
    Peer peers[CREW_MAX];
};

static _Atomic bool has_signal;

static void note_signal(int number) {
    (void)number;
    has_signal = true;
}

void watchdog_pass_signals_on(void) {
    signal(SIGINT, note_signal);
    signal(SIGTERM, note_signal);
}

static void send_beat(Watchdog *watchdog, uint32_t rank) {
    const Transport *transport = watchdog->world->transport;
    Peer *peer = &watchdog->peers[rank];
    if (peer->is_sending && !transport->is_done(&peer->outgoing)) return;

    peer->beat = has_signal && rank == 0 ? BEAT_ASKS_TO_STOP : BEAT_ALIVE;
    peer->is_sending = true;
    transport->send(&peer->outgoing, &peer->beat, sizeof peer->beat, rank, CHANNEL_BEATS);
}

static void hear_beats(Watchdog *watchdog, uint32_t rank) {
    const Transport *transport = watchdog->world->transport;

    while (transport->has_arrived(rank, CHANNEL_BEATS)) {
        uint8_t beat = BEAT_ALIVE;
        Transfer transfer;
        transport->receive(&transfer, &beat, sizeof beat, rank, CHANNEL_BEATS);
        while (!transport->is_done(&transfer)) continue; /* It came whole. */

        watchdog->peers[rank].silent_ticks = 0;
        if (beat == BEAT_ASKS_TO_STOP) watchdog->stop();
    }
}

/* MPI_Abort would itself wait on a dead link. */
static _Noreturn void give_up_on(const World *world, uint32_t rank, uint32_t seconds) {
    if (world->has_host_names)
        log_error("rank %u on %s has been silent to rank %u on %s for %u s, so the job ends: it "
                  "died or froze, or the link to it is down",
                  rank, world->host_names[rank].text, world->rank,
                  world->host_names[world->rank].text, seconds);
    else
        log_error("rank %u on %s has not reached rank %u in %u s; open the firewall between them, "
                  "or choose the interface, as with OMPI_MCA_btl_tcp_if_include=eth0",
                  world->rank, host_name_query().text, rank, seconds);
    _exit(EXIT_FAILURE);
}

static void check_on(Watchdog *watchdog, uint32_t rank) {
    const World *world = watchdog->world;
    uint32_t seconds = watchdog->silence_seconds + (world->rank > 0 ? DEFERENCE_SECONDS : 0);

    send_beat(watchdog, rank);
    hear_beats(watchdog, rank);
    if (watchdog->peers[rank].silent_ticks++ > seconds * TICKS_PER_SECOND && !watchdog->is_stopping)
        give_up_on(world, rank, seconds);
}

/* mpirun hands its input to the first rank: a byte for each signal, and the end at its death. */
static void take_supervisors_signal(void) {
    uint8_t number = 0;
    ssize_t got = read(STDIN_FILENO, &number, sizeof number);

    if (got == 0) _exit(EXIT_FAILURE);
    if (got > 0 && (number == SIGINT || number == SIGTERM)) kill(getpid(), number);
}

static void *watch(void *argument) {
    Watchdog *watchdog = argument;
    const World *world = watchdog->world;
    bool is_supervised = world->launcher.supervisor && world->rank == 0;

    while (!watchdog->is_stopping) {
        for (uint32_t rank = 0; rank < world->count; rank++)
            if (rank != world->rank) check_on(watchdog, rank);

        struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
        if (poll(&input, is_supervised, 1000 / TICKS_PER_SECOND) > 0) take_supervisors_signal();
    }
    return NULL;
}

bool watchdog_read_silence(uint32_t *seconds, Error *err) {
    const char *text = getenv(SILENCE_VARIABLE);
    *seconds = USUAL_SILENCE_SECONDS;
    if (!text || !*text) return true;

    if (count_parse(text, seconds, err) && *seconds >= 1 && *seconds <= SILENCE_SECONDS_MAX)
        return true;
    return fail_as(err, ERROR_USAGE, SILENCE_VARIABLE " is '%s'; give 1 to %d seconds", text,
                   SILENCE_SECONDS_MAX);
}

Watchdog *watchdog_start(const World *world, void (*stop)(void), Error *err) {
    /* MPI may read a beat until it has finished, and a process is one rank. */
    static Watchdog watchdog;
    watchdog.world = world;
    watchdog.stop = stop;

    bool is_started = watchdog_read_silence(&watchdog.silence_seconds, err) &&
                      os_thread_start(&watchdog.thread, STACK_BYTES, watch, &watchdog, err);
    return is_started ? &watchdog : NULL;
}

void watchdog_stop(Watchdog *watchdog) {
    watchdog->is_stopping = true;
    pthread_join(watchdog->thread, NULL);
}
