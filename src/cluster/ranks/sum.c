#include "cluster/ranks/sum.h"

/* A piece stays in the core's cache between its two rounds. */
#define PIECE_VALUES_MAX (256 * KIB / sizeof(float))

/* What each rank sends for this one's part. A process is one rank, and MPI's allowance has this. */
static float inbox[PIECE_VALUES_MAX + CREW_MAX];

typedef struct Run {
    float *values;
    size_t count;
} Run;

static Run part_of(const World *world, Run piece, size_t member) {
    size_t first = piece.count * member / world->group_size;
    size_t end = piece.count * (member + 1) / world->group_size;
    return (Run){piece.values + first, end - first};
}

/* Sends each other member its run of `outgoing`, and fills its run of `incoming`. */
static void trade(World *world, const Run *outgoing, const Run *incoming) {
    const Transport *transport = world->transport;
    uint32_t size = world->group_size;
    uint32_t own = world->rank % size;

    Transfer transfers[2 * CREW_MAX];
    size_t count = 0;

    /* Each starts at its neighbour, so that they do not all send to one. */
    for (uint32_t i = 1; i < size; i++) {
        uint32_t member = (own + i) % size;
        uint32_t rank = world->rank - own + member;

        transport->receive(&transfers[count++], incoming[member].values,
                           incoming[member].count * sizeof(float), rank, CHANNEL_SUMS);
        transport->send(&transfers[count++], outgoing[member].values,
                        outgoing[member].count * sizeof(float), rank, CHANNEL_SUMS);
    }

    for (size_t i = 0; i < count; i++) world_wait_for_group(world, &transfers[i]);
}

static void add_to(float *restrict totals, const float *restrict terms, size_t count) {
    for (size_t i = 0; i < count; i++) totals[i] += terms[i];
}

static void sum_piece(World *world, Run piece) {
    uint32_t size = world->group_size;
    uint32_t own = world->rank % size;
    Run own_part = part_of(world, piece, own);

    Run parts[CREW_MAX] = {0};
    Run terms[CREW_MAX] = {0};
    Run totals[CREW_MAX] = {0};

    for (size_t member = 0; member < size; member++) {
        Run slot = {inbox + member * own_part.count, own_part.count};
        parts[member] = part_of(world, piece, member);
        terms[member] = member == own ? own_part : slot;
        totals[member] = own_part;
    }

    trade(world, parts, terms);

    /* The running total moves into this rank's part on reaching it, as a + b is b + a. */
    for (size_t member = 1; member < size; member++)
        add_to(member < own ? inbox : own_part.values, member == own ? inbox : terms[member].values,
               own_part.count);

    trade(world, totals, parts);
}

void group_sum(World *world, float *values, size_t count) {
    for (size_t done = 0; done < count; done += PIECE_VALUES_MAX)
        sum_piece(world, (Run){values + done, min_size(count - done, PIECE_VALUES_MAX)});
}
