#include "cli/gpu_report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const verdict_words[] = {
    [VERDICT_AGREES] = "agrees", [VERDICT_DIFFERS] = "differs", [VERDICT_LACKING] = "lacking"};

static bool attach(GpuReport *report, const Card *card) {
    bool is_attached = false;

    for (uint32_t i = 0; i < report->list.count; i++) {
        if (!card->bus_id[0] || strcmp(card->bus_id, report->gpus[i].gpu->bus_id) != 0) continue;
        report->gpus[i].card = card;
        is_attached = true;
    }
    return is_attached;
}

void gpu_report_query(GpuReport *report) {
    *report = (GpuReport){0};
    size_t card_count = nvml_query(report->cards, GPUS_MAX);
    if (!gpu_list(&report->list, &report->plugin_fault)) report->list = (GpuList){0};

    for (uint32_t i = 0; i < report->list.count; i++) {
        Gpu *gpu = report->list.gpus[i];
        report->gpus[report->count++] =
            (ReportedGpu){gpu, NULL, gpu->ops->free_bytes(gpu), .total_bytes = gpu->total_bytes};
    }

    for (const Card *card = report->cards; card < report->cards + card_count; card++)
        if (!attach(report, card))
            report->gpus[report->count++] =
                (ReportedGpu){NULL, card, card->free_bytes, .total_bytes = card->total_bytes};
}

void gpu_report_close(GpuReport *report) {
    for (uint32_t i = 0; i < report->count; i++) free(report->gpus[i].results);
}

static void print_gpu(const ReportedGpu *reported) {
    const Gpu *gpu = reported->gpu;
    if (gpu)
        printf("\n%s: %s%s\n", gpu->name, gpu->description,
               gpu->is_default ? "" : "; used only where --device names it");
    else
        printf("\n%s at %s: snug cannot use it without a ggml that drives it; see make gpu\n",
               reported->card->name, reported->card->bus_id);

    if (gpu && gpu->is_unified)
        printf("  memory    the host's, up to %s\n", size_text(reported->free_bytes).text);
    else if (reported->total_bytes > 0)
        printf("  memory    %s free of %s\n", size_text(reported->free_bytes).text,
               size_text(reported->total_bytes).text);

    for (size_t i = 0; reported->card && i < reported->card->holder_count; i++) {
        const Holder *holder = &reported->card->holders[i];
        printf("  %11s  %s (pid %zu)\n",
               holder->resident_bytes ? size_text(holder->resident_bytes).text : "unknown",
               holder->name[0] ? holder->name : "a process outside this container", holder->pid);
    }
}

void gpu_report_print(const GpuReport *report) {
    for (uint32_t i = 0; i < report->count; i++) print_gpu(&report->gpus[i]);

    if (report->plugin_fault.message[0])
        printf("\nNo GPU can be used: %s.\n", report->plugin_fault.message);
    else if (report->list.ggml_version)
        printf("\nThe GPU plug-in has ggml %s.\n", report->list.ggml_version);
    else
        puts("\nThere is no GPU plug-in; make gpu builds it.");
}

static void put_text(JsonWriter *json, const char *key, const char *text) {
    if (text && text[0])
        json_put_string(json, key, text);
    else
        json_put_null(json, key);
}

static void write_holders(const Card *card, JsonWriter *json) {
    json_begin_array(json, "holders");

    for (size_t i = 0; card && i < card->holder_count; i++) {
        json_begin_object(json, NULL);
        json_put_size(json, "pid", card->holders[i].pid);
        put_text(json, "name", card->holders[i].name);

        if (card->holders[i].resident_bytes > 0)
            json_put_size(json, "resident_bytes", card->holders[i].resident_bytes);
        else
            json_put_null(json, "resident_bytes");
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_results(const ReportedGpu *reported, JsonWriter *json) {
    json_begin_array(json, "self_test");

    for (uint32_t i = 0; i < reported->result_count; i++) {
        const OpResult *result = &reported->results[i];
        json_begin_object(json, NULL);
        json_put_string(json, "op", result->name);
        json_put_string(json, "verdict", verdict_words[result->verdict]);

        if (result->verdict == VERDICT_LACKING)
            json_put_string(json, "reason", result->lack.message);
        else if (isfinite(result->error))
            json_put_float(json, "error", (float)result->error);
        json_put_float(json, "tolerance", (float)result->tolerance);
        json_end_object(json);
    }
    json_end_array(json);
}

void gpu_report_write(const GpuReport *report, JsonWriter *json) {
    for (const ReportedGpu *at = report->gpus; at < report->gpus + report->count; at++) {
        const Gpu *gpu = at->gpu;
        json_begin_object(json, NULL);
        put_text(json, "name", gpu ? gpu->name : NULL);
        json_put_string(json, "model", gpu ? gpu->description : at->card->name);
        put_text(json, "bus_id", gpu ? gpu->bus_id : at->card->bus_id);
        json_put_bool(json, "default", gpu && gpu->is_default);
        json_put_bool(json, "unified", gpu && gpu->is_unified);
        json_put_size(json, "free_bytes", at->free_bytes);
        json_put_size(json, "total_bytes", at->total_bytes);

        write_holders(at->card, json);
        if (at->results) write_results(at, json);
        json_end_object(json);
    }
}

static void keep_result(void *context, const OpResult *result) {
    ReportedGpu *reported = context;
    CHECK(reported->result_count < OP_RESULTS_MAX);
    reported->results[reported->result_count++] = *result;
}

static void keep_and_print_result(void *context, const OpResult *result) {
    keep_result(context, result);
    printf("  %-8s %-40s ", verdict_words[result->verdict], result->name);

    if (result->verdict == VERDICT_LACKING)
        puts(result->lack.message);
    else
        printf("error %.4f, allowed %.2f\n", result->error, result->tolerance);
    fflush(stdout);
}

static bool test_gpu(ReportedGpu *reported, bool prints, Error *err) {
    Gpu *gpu = reported->gpu;
    if (reported->results) return true;

    reported->results = calloc(OP_RESULTS_MAX, sizeof *reported->results);
    CHECK(reported->results);
    if (prints) printf("\n%s against the CPU's reference kernels:\n", gpu->name);

    OpListener listener = {prints ? keep_and_print_result : keep_result, reported};
    bool has_run = gpu->ops->open(gpu, err) && self_test_run(gpu, listener, err);
    gpu->ops->close(gpu);
    return has_run;
}

bool gpu_report_self_test(GpuReport *report, const char *choice, bool prints, Error *err) {
    if (report->plugin_fault.message[0]) return fail(err, "%s", report->plugin_fault.message);
    if (!report->list.ggml_version)
        return fail(err, "--self-test is for GPUs, and there is no plug-in; run make gpu");

    if (strcmp(choice, "auto") == 0) {
        for (uint32_t i = 0; i < report->list.count; i++)
            if (!test_gpu(&report->gpus[i], prints, err)) return false;
        return true;
    }

    LocalGpus named;
    if (!local_gpus_choose(&named, &report->list, choice, err)) return false;
    if (named.count == 0)
        return fail_as(err, ERROR_USAGE,
                       "--self-test is for GPUs; name one, or leave --device out");

    for (uint32_t i = 0; i < report->list.count; i++)
        for (uint32_t k = 0; k < named.count; k++)
            if (named.gpus[k].gpu == report->gpus[i].gpu &&
                !test_gpu(&report->gpus[i], prints, err))
                return false;
    return true;
}

bool gpu_report_verdict(const GpuReport *report, Error *err) {
    for (const ReportedGpu *at = report->gpus; at < report->gpus + report->count; at++)
        for (uint32_t i = 0; i < at->result_count; i++)
            if (at->results[i].verdict == VERDICT_DIFFERS)
                return fail(err,
                            "%s gets '%s' wrong, so its answers cannot be trusted; try another "
                            "driver or ggml, and please report this output",
                            at->gpu->name, at->results[i].name);
    return true;
}
