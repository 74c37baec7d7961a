/* gpu_report.h: what `snug check` says of GPUs: those that ggml drives, and NVIDIA's others. */
#ifndef SNUG_CLI_GPU_REPORT_H
#define SNUG_CLI_GPU_REPORT_H

#include "backend/self_test/self_test.h"
#include "base/json_writer.h"
#include "plan/local.h"
#include "plan/nvml.h"

#define OP_RESULTS_MAX 64

typedef struct ReportedGpu {
    Gpu *gpu;         /* NULL for a card that only NVML sees. */
    const Card *card; /* NULL for one that NVML does not. */
    size_t free_bytes;
    size_t total_bytes;

    OpResult *results; /* From the self-test, on the heap. */
    uint32_t result_count;
} ReportedGpu;

typedef struct GpuReport {
    GpuList list;
    Error plugin_fault; /* Empty if there is none. */
    Card cards[GPUS_MAX];

    ReportedGpu gpus[2 * GPUS_MAX];
    uint32_t count;
} GpuReport;

void gpu_report_query(GpuReport *report);
void gpu_report_close(GpuReport *report);

void gpu_report_print(const GpuReport *report);

/* An object for each, into an open array. */
void gpu_report_write(const GpuReport *report, JsonWriter *json);

/* On the devices that --device names, or on all. With `prints`, a line for each op as it ends. */
bool gpu_report_self_test(GpuReport *report, const char *choice, bool prints, Error *err);

/* Fails if an op differed. */
bool gpu_report_verdict(const GpuReport *report, Error *err);

#endif
