/* NVML for a machine with three cards, compiled against NVIDIA's header: one that is busy, one that
 * may not be opened, and one that tells neither its memory nor its processes' shares.
 *   NVML_PID    a process that holds memory on the first
 *   NVML_FAILS  set, for a library without its driver */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GIB (1ULL << 30)

/* Above the largest that Linux gives out, as if in another container. */
#define FOREIGN_PID 5000000

static int is_started;

static unsigned index_of(nvmlDevice_t device) {
    size_t handle;
    memcpy(&handle, &device, sizeof handle);
    return (unsigned)handle - 1;
}

nvmlReturn_t nvmlInit_v2(void) {
    is_started = !getenv("NVML_FAILS");
    return is_started ? NVML_SUCCESS : NVML_ERROR_DRIVER_NOT_LOADED;
}

nvmlReturn_t nvmlShutdown(void) {
    is_started = 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 3;
    return is_started ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    if (index == 1) return NVML_ERROR_NO_PERMISSION;

    size_t handle = index + 1;
    memcpy(device, &handle, sizeof handle);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
    if (length < NVML_DEVICE_NAME_V2_BUFFER_SIZE) return NVML_ERROR_INSUFFICIENT_SIZE;

    snprintf(name, length, "%s", index_of(device) == 0 ? "NVIDIA L4" : "NVIDIA GB10");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
    *pci = (nvmlPciInfo_t){.domain = index_of(device), .bus = 0xC1, .pciDeviceId = 0x27B810DE};
    snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT,
             NVML_DEVICE_PCI_BUS_ID_FMT_ARGS(pci));
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    if (index_of(device) != 0) return NVML_ERROR_NOT_SUPPORTED;

    *memory = (nvmlMemory_t){.total = 24 * GIB, .free = 5 * GIB, .used = 19 * GIB};
    return NVML_SUCCESS;
}

static nvmlReturn_t give(const nvmlProcessInfo_v2_t *all, unsigned count, unsigned *room,
                         nvmlProcessInfo_v2_t *out) {
    unsigned had = *room;
    *room = count;
    if (had < count) return NVML_ERROR_INSUFFICIENT_SIZE;

    memcpy(out, all, count * sizeof *all);
    return NVML_SUCCESS;
}

static nvmlProcessInfo_v2_t known_process(void) {
    return (nvmlProcessInfo_v2_t){.pid = (unsigned)atoi(getenv("NVML_PID")),
                                  .usedGpuMemory = 6 * GIB};
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_v2_t *infos) {
    nvmlProcessInfo_v2_t busy[] = {known_process(),
                                   {.pid = FOREIGN_PID, .usedGpuMemory = 12 * GIB}};
    nvmlProcessInfo_v2_t hidden = {.pid = FOREIGN_PID, .usedGpuMemory = NVML_VALUE_NOT_AVAILABLE};

    return index_of(device) == 0 ? give(busy, 2, count, infos) : give(&hidden, 1, count, infos);
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v2(nvmlDevice_t device, unsigned *count,
                                                      nvmlProcessInfo_v2_t *infos) {
    nvmlProcessInfo_v2_t drawing[] = {{.pid = FOREIGN_PID + 1, .usedGpuMemory = GIB},
                                      known_process()};
    return index_of(device) == 0 ? give(drawing, 2, count, infos) : NVML_ERROR_NOT_SUPPORTED;
}
