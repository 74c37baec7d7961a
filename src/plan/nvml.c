#include "plan/nvml.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PROCESSES_MAX 1024

/* NVML's types, in the versions that the names below stand for. Its calls give 0 for success. */
typedef struct NvmlCard *NvmlCard;

typedef struct NvmlMemory {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used;
} NvmlMemory;

typedef struct NvmlBus {
    char short_id[16];
    unsigned domain;
    unsigned bus;
    unsigned device;
    unsigned product_ids[2];
    char id[32];
} NvmlBus;

typedef struct NvmlProcess {
    unsigned pid;
    unsigned long long bytes; /* All ones where it is not known. */
    unsigned partition_ids[2];
} NvmlProcess;

typedef int NvmlProcessList(NvmlCard card, unsigned *count, NvmlProcess *processes);

typedef struct Nvml {
    int (*start)(void);
    int (*stop)(void);
    int (*count)(unsigned *count);
    int (*card)(unsigned index, NvmlCard *card);
    int (*name)(NvmlCard card, char *name, unsigned size);
    int (*bus)(NvmlCard card, NvmlBus *bus);
    int (*memory)(NvmlCard card, NvmlMemory *memory);
    NvmlProcessList *computing;
    NvmlProcessList *drawing;
} Nvml;

static bool find_function(void *library, const char *name, void *function) {
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

static bool find_functions(void *library, Nvml *nvml) {
    /* A driver that is too old for these still tells its memory. */
    find_function(library, "nvmlDeviceGetComputeRunningProcesses_v2", &nvml->computing);
    find_function(library, "nvmlDeviceGetGraphicsRunningProcesses_v2", &nvml->drawing);

    return find_function(library, "nvmlInit_v2", &nvml->start) &&
           find_function(library, "nvmlShutdown", &nvml->stop) &&
           find_function(library, "nvmlDeviceGetCount_v2", &nvml->count) &&
           find_function(library, "nvmlDeviceGetHandleByIndex_v2", &nvml->card) &&
           find_function(library, "nvmlDeviceGetName", &nvml->name) &&
           find_function(library, "nvmlDeviceGetPciInfo_v3", &nvml->bus) &&
           find_function(library, "nvmlDeviceGetMemoryInfo", &nvml->memory);
}

static bool is_listed(const Card *card, size_t pid) {
    for (size_t i = 0; i < card->holder_count; i++)
        if (card->holders[i].pid == pid) return true;
    return false;
}

/* A process that both computes and draws is in both lists. */
static void add_holders(Card *card, NvmlCard handle, NvmlProcessList *list) {
    NvmlProcess processes[PROCESSES_MAX];
    unsigned count = PROCESSES_MAX;
    if (!list || list(handle, &count, processes) != 0) return;

    for (const NvmlProcess *process = processes; process < processes + count; process++) {
        if (process->pid == (unsigned)getpid() || is_listed(card, process->pid)) continue;

        Holder holder = {process->pid,
                         .resident_bytes = process->bytes == ~0ULL ? 0 : (size_t)process->bytes};
        holder_read_name(&holder);
        card->holder_count =
            holders_insert(card->holders, card->holder_count, CARD_HOLDERS_MAX, holder);
    }
}

static Card read_card(const Nvml *nvml, NvmlCard handle) {
    Card card = {0};
    if (nvml->name(handle, card.name, sizeof card.name) != 0) strcpy(card.name, "an NVIDIA card");

    NvmlBus bus;
    if (nvml->bus(handle, &bus) == 0)
        snprintf(card.bus_id, sizeof card.bus_id, "%04x:%02x:%02x.0", bus.domain, bus.bus,
                 bus.device);

    NvmlMemory memory;
    if (nvml->memory(handle, &memory) == 0) {
        card.total_bytes = (size_t)memory.total;
        card.free_bytes = (size_t)memory.free;
    }

    add_holders(&card, handle, nvml->computing);
    add_holders(&card, handle, nvml->drawing);
    return card;
}

size_t nvml_query(Card *cards, size_t capacity) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    Nvml nvml;
    if (!library || !find_functions(library, &nvml) || nvml.start() != 0) return 0;

    unsigned count = 0;
    size_t found = 0;
    if (nvml.count(&count) != 0) count = 0;

    /* A container may count cards that it is not allowed to open. */
    for (unsigned i = 0; i < count && found < capacity; i++) {
        NvmlCard handle = NULL;
        if (nvml.card(i, &handle) == 0) cards[found++] = read_card(&nvml, handle);
    }

    nvml.stop();
    return found;
}
