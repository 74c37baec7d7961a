#include "cli/device_view.h"

#define WIDE_BAR_CELLS 60
#define NARROW_BAR_CELLS 32

static void describe_sizes(const Plan *plan, Part part, Buffer *out) {
    EngineSizes sizes = plan->models[0].whole.sizes;

    if (part == PART_KV_CACHE) buffer_format(out, "  %s tokens", count_text(sizes.kv_tokens).text);
    if (part == PART_SCRATCH)
        buffer_format(out, "  %s sequence%s at once, %s tokens a step",
                      count_text(sizes.max_num_seqs).text, sizes.max_num_seqs == 1 ? "" : "s",
                      count_text(sizes.max_num_batched_tokens).text);
}

static size_t link_bytes(const Plan *plan) {
    size_t bytes = 0;
    for (uint32_t i = 0; i < plan->device_count; i++) bytes += plan->devices[i].link_bytes;
    return bytes;
}

static void describe_part(const Plan *plan, const Demand *demand, Part part, Buffer *out) {
    if (plan->model_count == 1) describe_sizes(plan, part, out);
    if (part == PART_REQUESTS) buffer_add_string(out, "  tokenizer, bodies and queued answers");
    if (part != PART_RUNTIME) return;

    if (demand->driver_bytes > 0)
        buffer_format(out, "  with an allowance of %s for each driver",
                      size_text(DRIVER_BYTES).text);
    else
        buffer_add_string(out, "  code, stacks, connections and page tables");

    if (plan->is_elastic)
        buffer_format(out, ", and %s for ZeroMQ", size_text(link_bytes(plan)).text);
    else if (plan->devices[0].device.host_name)
        buffer_format(out, ", and %s for each rank's MPI", size_text(MPI_BYTES).text);
}

static void print_parts(const Terminal *terminal, const Plan *plan, const Demand *demand) {
    for (Part part = 0; part < PART_COUNT; part++) {
        char storage[128];
        Buffer note = buffer_over(storage, sizeof storage);
        describe_part(plan, demand, part, &note);

        fputs("  ", terminal->out);
        paint_part(terminal, part);
        fprintf(terminal->out, " %-9s %11s", part_label(part), size_text(demand->bytes[part]).text);
        paint(terminal, FAINT, note.data);
        fputc('\n', terminal->out);
    }
}

static void print_lone_device(const Terminal *terminal, const Plan *plan) {
    const Device *device = &plan->devices[0].device;
    const Demand *demand = &plan->devices[0].demand;
    const StageSpec *whole = &plan->models[0].whole;
    FILE *out = terminal->out;

    paint(terminal, BOLD, device->product->name);
    if (plan->flags.on.spec_count == 0 && device->gpu)
        fprintf(out, ": %s", device->gpu->description);
    else if (plan->flags.on.spec_count == 0)
        fprintf(out, ": %u thread%s, %s kernels", whole->thread_count,
                whole->thread_count == 1 ? "" : "s", whole->kernels->name);

    fputs("\n  ", out);
    paint_bar(terminal, demand, device->limit_bytes, WIDE_BAR_CELLS);
    fputc('\n', out);

    if (!plan->fits) {
        double share = (double)device->limit_bytes / (double)demand->total;
        fprintf(out, "  %*s", (int)(share * WIDE_BAR_CELLS), "");
        paint(terminal, BOLD_RED, "^ limit");
        fputc('\n', out);
    }

    print_parts(terminal, plan, demand);
    fprintf(out, "    %-9s %11s  of the %s that %s allows\n", "total",
            size_text(demand->total).text, size_text(device->limit_bytes).text,
            device->limit_phrase);
}

/* Among several models, each goes by its number. */
static void print_layers(FILE *out, const Plan *plan, const PlannedDevice *on) {
    for (uint32_t model = 0; model < plan->model_count; model++) {
        LayerRange layers = on->layers[model];
        if (range_is_empty(layers)) continue;

        fputs("  ", out);
        if (plan->model_count > 1) fprintf(out, "[%u] ", model + 1);
        fprintf(out, "%u-%u", layers.first, layers.end - 1);
    }
}

static void print_rank(const Terminal *terminal, const Device *device) {
    char note[128];
    snprintf(note, sizeof note, "  rank %u on %s, %u thread%s", device->process, device->host_name,
             device->thread_count, device->thread_count == 1 ? "" : "s");
    paint(terminal, FAINT, note);
}

static void print_member(const Terminal *terminal, const PlannedDevice *on) {
    char note[160];
    snprintf(note, sizeof note, "  %s, %s", on->device.host_name,
             on->address ? on->address : "the head");
    paint(terminal, FAINT, note);
}

static void print_row(const Terminal *terminal, const Plan *plan, const PlannedDevice *on) {
    const Device *device = &on->device;
    SizeText total = size_text(on->demand.total);
    FILE *out = terminal->out;

    fprintf(out, "  %7u  %-10s ", device->machine, device->product->name);
    if (device->limit_bytes == LIMIT_UNKNOWN) {
        fprintf(out, "%-*s %10s\n", NARROW_BAR_CELLS, "the host; its size is not given",
                total.text);
        return;
    }

    paint_bar(terminal, &on->demand, device->limit_bytes, NARROW_BAR_CELLS);
    fprintf(out, " %10s  %10s", total.text, size_text(device->limit_bytes).text);
    print_layers(out, plan, on);

    if (plan->is_elastic)
        print_member(terminal, on);
    else if (device->host_name)
        print_rank(terminal, device);

    if (on->demand.total == 0)
        paint(terminal, FAINT, plan->is_elastic ? "  stands by" : "  unused");
    if (on->demand.total > device->limit_bytes) paint(terminal, BOLD_RED, "  over");
    fputc('\n', out);
}

static void print_table(const Terminal *terminal, const Plan *plan) {
    char heading[128];
    snprintf(heading, sizeof heading, "  %7s  %-10s %*s %10s  %10s  %s", "machine", "device",
             NARROW_BAR_CELLS, "", "total", "limit", "layers");
    paint(terminal, BOLD, heading);
    fputc('\n', terminal->out);

    Demand sum = {0};
    for (const PlannedDevice *on = plan->devices; on < plan->devices + plan->device_count; on++) {
        print_row(terminal, plan, on);

        sum.driver_bytes += on->demand.driver_bytes;
        for (Part part = 0; part < PART_COUNT; part++)
            sum.bytes[part] = add_sat(sum.bytes[part], on->demand.bytes[part]);
    }

    fputs("\nIn all:\n", terminal->out);
    print_parts(terminal, plan, &sum);
}

void device_view_print(const Terminal *terminal, const Plan *plan) {
    if (plan->device_count == 1 && !plan->is_elastic)
        print_lone_device(terminal, plan);
    else
        print_table(terminal, plan);
}
