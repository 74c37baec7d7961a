#include "explain/rules/card.h"

/* The catalogue gives what a GB10 leaves free, and engines take their fraction of the whole. */
#define GB10_TOTAL_MIB 124610

static double total_of(const MachinePart *part) {
    size_t mib =
        strcmp(part->product->name, "GB10") == 0 ? GB10_TOTAL_MIB : part->product->usable_mib;
    return (double)max_size(mib * MIB, part->bytes);
}

/* A machine with a card of its own comes first, as these engines run on CUDA. */
static bool is_tighter(const MachinePart *part, const MachinePart *other) {
    if (part->product->kind != other->product->kind) return part->product->kind == DEVICE_GPU;
    return part->bytes < other->bytes;
}

static void read_machines(const Machines *on, Card *card) {
    const MachinePart *tightest = NULL;

    for (const MachineSpec *spec = on->specs; spec < on->specs + on->spec_count; spec++) {
        uint32_t count = 0;

        for (const MachinePart *part = spec->parts; part < spec->parts + spec->part_count; part++) {
            if (part->product->kind == DEVICE_CPU) continue;
            if (!tightest || is_tighter(part, tightest)) tightest = part;
            count += part->count;
        }
        if (count == 0) continue;

        card->per_machine = card->machine_count == 0 ? count : min_u32(card->per_machine, count);
        card->machine_count += spec->count;
    }
    if (!tightest) return;

    card->name = tightest->product->name;
    card->is_unified = tightest->product->kind == DEVICE_UNIFIED;
    card->total_bytes = total_of(tightest);
    if ((double)tightest->bytes < card->total_bytes) card->free_bytes = (double)tightest->bytes;
}

bool card_find(const Machines *on, const LaunchEvidence *evidence, Card *card) {
    *card = (Card){.name = "gpu", .per_machine = 1};
    read_machines(on, card);
    card->machine_count = max_u32(card->machine_count, 1);

    if (evidence->card_bytes > 0) card->total_bytes = (double)evidence->card_bytes;
    if (evidence->start_free_bytes > 0) {
        card->free_is_logged = card->free_bytes == 0;
        card->free_bytes = (double)evidence->start_free_bytes;
    }

    card->total_bytes = fmax(card->total_bytes, card->free_bytes);
    return card->total_bytes > 0;
}

Range card_context(uint32_t ranks) {
    return ranks > 1 ? range_add(overheads.context, overheads.communicator) : overheads.context;
}

Range card_free(const Card *card, uint32_t ranks) {
    Range alone = card->free_bytes > 0
                      ? range_of(card->free_bytes)
                      : range_subtract(range_of(card->total_bytes), card_context(ranks));
    return range_not_negative(range_subtract(alone, card->held_bytes));
}
