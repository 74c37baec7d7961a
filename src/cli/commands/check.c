#include <stdio.h>
#include <stdlib.h>

#include "base/json_writer.h"
#include "cli/commands.h"
#include "cli/gpu_report.h"
#include "plan/topology.h"

#define HOLDERS_SHOWN 5
#define JSON_BYTES (2 * MIB)

typedef struct Machine {
    Topology topology;
    Supply supply;
    const Kernels *kernels;
    Holder holders[HOLDERS_SHOWN];
    size_t holder_count;
    GpuReport gpus;
} Machine;

static void print_processor(const Machine *machine) {
    const Topology *topology = &machine->topology;
    const Supply *supply = &machine->supply;

    printf("cpu: %s\n", topology->model);
    printf("  cores     %u on %u NUMA node%s, with %s of L2 and %s of L3\n", topology->cores,
           topology->numa_nodes, topology->numa_nodes == 1 ? "" : "s",
           size_text(topology->l2_bytes).text, size_text(topology->l3_bytes).text);

    printf("  threads   %u: %u CPUs allowed, and ", supply_threads(supply), supply->cpus_allowed);
    if (supply->cpu_quota == UINT32_MAX)
        puts("no quota");
    else
        printf("a quota of %u\n", supply->cpu_quota);

    printf("  kernels   %s; " KERNELS_VARIABLE " can be", machine->kernels->name);
    for (size_t i = 0; kernels_supported(i); i++)
        printf("%s %s", i > 0 ? "," : "", kernels_supported(i)->name);
    putchar('\n');
}

static void print_memory(const Machine *machine) {
    const Supply *supply = &machine->supply;
    printf("\nsnug can use %s, the least that these leave:\n",
           size_text(supply_bytes(supply)).text);

    for (Limit limit = 0; limit < LIMIT_COUNT; limit++) {
        bool is_set = supply->bytes[limit] != SIZE_MAX;
        printf("  %11s  %s\n", is_set ? size_text(supply->bytes[limit]).text : "not set",
               limit_phrase(limit));
    }

    if (machine->holder_count > 0) puts("\nThese hold the most memory:");
    for (size_t i = 0; i < machine->holder_count; i++) {
        const Holder *holder = &machine->holders[i];
        printf("  %11s  %s (pid %zu)\n", size_text(holder->resident_bytes).text, holder->name,
               holder->pid);
    }
}

static void put_limit(JsonWriter *json, const char *key, size_t value, size_t none) {
    if (value == none)
        json_put_null(json, key);
    else
        json_put_size(json, key, value);
}

static void write_processor(JsonWriter *json, const Machine *machine) {
    json_put_string(json, "model", machine->topology.model);
    json_put_size(json, "cores", machine->topology.cores);
    json_put_size(json, "numa_nodes", machine->topology.numa_nodes);
    json_put_size(json, "cpus_allowed", machine->supply.cpus_allowed);
    put_limit(json, "cpu_quota", machine->supply.cpu_quota, UINT32_MAX);
    json_put_size(json, "threads", supply_threads(&machine->supply));
    json_put_string(json, "kernels", machine->kernels->name);

    json_begin_array(json, "kernels_supported");
    for (size_t i = 0; kernels_supported(i); i++)
        json_put_string(json, NULL, kernels_supported(i)->name);
    json_end_array(json);
}

static void write_memory(JsonWriter *json, const Machine *machine) {
    json_put_size(json, "limit_bytes", supply_bytes(&machine->supply));

    json_begin_object(json, "limits");
    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        put_limit(json, limit_key(limit), machine->supply.bytes[limit], SIZE_MAX);
    json_end_object(json);

    json_begin_array(json, "holders");
    for (size_t i = 0; i < machine->holder_count; i++) {
        json_begin_object(json, NULL);
        json_put_size(json, "pid", machine->holders[i].pid);
        json_put_string(json, "name", machine->holders[i].name);
        json_put_size(json, "resident_bytes", machine->holders[i].resident_bytes);
        json_end_object(json);
    }
    json_end_array(json);
}

static void print_json(const Machine *machine) {
    char *storage = malloc(JSON_BYTES);
    CHECK(storage);
    Buffer out = buffer_over(storage, JSON_BYTES);
    JsonWriter json = {.out = &out};

    json_begin_object(&json, NULL);
    json_put_string(&json, "version", SNUG_VERSION);
    if (machine->gpus.list.ggml_version)
        json_put_string(&json, "ggml_version", machine->gpus.list.ggml_version);
    else
        json_put_null(&json, "ggml_version");
    if (machine->gpus.plugin_fault.message[0])
        json_put_string(&json, "plugin_error", machine->gpus.plugin_fault.message);
    json_begin_array(&json, "devices");

    json_begin_object(&json, NULL);
    json_put_string(&json, "name", "cpu");
    write_processor(&json, machine);
    write_memory(&json, machine);
    json_end_object(&json);
    gpu_report_write(&machine->gpus, &json);

    json_end_array(&json);
    json_end_object(&json);
    CHECK(!out.overflowed);
    puts(out.data);
    free(storage);
}

bool command_check(const Options *options, Error *err) {
    Machine machine = {.kernels = kernels_choose(err)};
    if (!machine.kernels) return false;

    machine.supply = supply_query("");
    machine.topology = topology_query();
    machine.holder_count = holders_query(machine.holders, HOLDERS_SHOWN);
    gpu_report_query(&machine.gpus);

    if (!options->json) {
        print_processor(&machine);
        print_memory(&machine);
        gpu_report_print(&machine.gpus);
    }

    bool has_run = !options->self_test ||
                   gpu_report_self_test(&machine.gpus, options->device, !options->json, err);
    if (has_run && options->json) print_json(&machine);

    bool is_sound = has_run && gpu_report_verdict(&machine.gpus, err);
    gpu_report_close(&machine.gpus);
    return is_sound;
}
