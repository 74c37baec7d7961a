/* machines.h: what --on says: [MACHINESx][COUNTx]DEVICE[:FREE], and more devices after a "+". */
#ifndef SNUG_PLAN_HARDWARE_MACHINES_H
#define SNUG_PLAN_HARDWARE_MACHINES_H

#include "base/buffer.h"
#include "plan/hardware/catalogue.h"

#define DEVICES_MAX 256 /* Hosts included. */
#define MACHINE_SPECS_MAX 64
#define MACHINE_PARTS_MAX 4

/* Like devices in one machine. */
typedef struct MachinePart {
    const Product *product;
    uint32_t count;
    char free_text[24]; /* As it was typed; empty for the catalogue's size. */
    size_t bytes;
} MachinePart;

/* One --on: like machines. */
typedef struct MachineSpec {
    uint32_t count;
    MachinePart parts[MACHINE_PARTS_MAX];
    uint32_t part_count;
} MachineSpec;

/* Empty for this machine. */
typedef struct Machines {
    MachineSpec specs[MACHINE_SPECS_MAX];
    uint32_t spec_count;
} Machines;

bool machines_add(Machines *machines, const char *text, Error *err);

/* Text that machines_add reads back. */
void machine_spec_write(const MachineSpec *spec, Buffer *out);

/* Adds `count` more of the largest device, and gives its product. NULL if the list is full. */
const Product *machines_grow(Machines *machines, uint32_t count);

#endif
