#include "cluster/elastic/worker/tenancy.h"

#include "base/os.h"
#include "cluster/elastic/link/socket.h"
#include "cluster/wire/step.h"

typedef struct Desk {
    WireModel model;
    StepInbox *step;
    PassedInbox *passed; /* NULL for the first stage. */
    Trays trays;
} Desk;

static void *desk_layout(Arena *arena, const StageSpec *spec) {
    WireModel model = {spec->shape, spec->sizes};
    bool is_last = spec->layers.end == spec->shape->layer_count;

    Desk desk = {.model = model, .step = step_inbox_layout(arena, model, is_last)};
    if (spec->layers.first > 0) desk.passed = passed_inbox_layout(arena, model);

    size_t input_bytes = add_sat(wire_step_bytes_max(model, is_last), wire_passed_bytes_max(model));
    desk.trays.capacity = max_size(input_bytes, is_last ? wire_results_bytes_max(model) : 0);

    for (uint32_t i = 0; i < DESK_TRAYS; i++)
        desk.trays.bytes[i] = arena_take(arena, desk.trays.capacity, 1);
    return arena_keep(arena, &desk, sizeof desk);
}

StageSpec lease_spec(const Lease *lease, const Subject *subject) {
    return (StageSpec){
        .checkpoint = subject->checkpoint,
        .shape = &subject->shape,
        .layers = lease->layers,
        .omits_front = true,
        .sizes = lease->terms.sizes,
        .cache_is_fp8 = lease->terms.cache_is_fp8,
        .requantized = lease->terms.requantized,
        .link_layout = desk_layout,
    };
}

size_t tenancy_link_bytes(void) {
    return PARCEL_REPLY_BYTES_MAX + CONNECTION_IDLE_BYTES + 2 * CONNECTION_BUSY_BYTES;
}

size_t terms_extra_bytes(const Terms *terms) {
    return add_sat(terms->table_bytes, tenancy_link_bytes());
}

static bool load(Tenancy *tenancy, const TenancyOptions *options, Error *err) {
    const Subject *subject = parcel_subject(tenancy->parcel);
    const Lease *lease = &options->lease;
    if (lease->layers.end > subject->shape.layer_count ||
        lease->terms.sizes.max_model_len > subject->shape.context_max)
        return fail(err, "the head asks for layers or a context that its model does not have");

    StageSpec spec = lease_spec(lease, subject);
    spec.thread_count = options->lender.thread_count;
    spec.kernels = options->kernels;
    spec.device = options->device;

    Footprint footprint;
    if (!layout_measure(&spec, &footprint, err)) return false;

    tenancy->demand = lender_demand(&options->lender, &footprint, terms_extra_bytes(&lease->terms));
    if (!lender_holds(&options->lender, tenancy->demand.device.total, tenancy->demand.host.total))
        return fail_as(err, ERROR_DOES_NOT_FIT, "the layers need %s, and this machine lends %s",
                       size_text(tenancy->demand.device.total).text,
                       size_text(options->lender.device_bytes).text);

    InstanceOptions loading = {.progress = options->progress};
    return instance_open_part(&tenancy->instance, &spec, &loading, err);
}

bool tenancy_open(Tenancy *tenancy, const TenancyOptions *options, Error *err) {
    const Lender *lender = &options->lender;
    const Lease *lease = &options->lease;
    size_t host_bytes = lender->kind == DEVICE_GPU ? lender->host_bytes : lender->device_bytes;

    ParcelOptions parcel = {
        .link = options->link,
        .layers = lease->layers,
        .table_bytes_max = min_size(lease->terms.table_bytes, host_bytes),
        .own = options->own,
    };
    *tenancy = (Tenancy){.parcel = parcel_open(&parcel, err)};
    if (!tenancy->parcel) return false;

    bool has_layers = !range_is_empty(lease->layers);
    if (has_layers && load(tenancy, options, err)) {
        tenancy->lease = *lease;
        return true;
    }

    parcel_close(tenancy->parcel);
    tenancy->parcel = NULL;
    return !has_layers;
}

void tenancy_close(Tenancy *tenancy) {
    if (!tenancy->parcel) return;

    instance_close(&tenancy->instance);
    parcel_close(tenancy->parcel);
    os_heap_trim();
    *tenancy = (Tenancy){0};
}

Trays tenancy_trays(const Tenancy *tenancy) {
    const Desk *desk = tenancy->instance.layouts[0].link;
    return desk->trays;
}

bool tenancy_run(Tenancy *tenancy, char *tray, size_t *length, Error *err) {
    Layout *layout = &tenancy->instance.layouts[0];
    const Desk *desk = layout->link;
    LayerRange layers = tenancy->lease.layers;
    WireReader reader = {.rest = {tray, *length}};

    const Step *step = wire_get_step(&reader, desk->step, err);
    if (!step) return false;

    const StageOutput *before = NULL;
    if (layers.first > 0) {
        before = wire_get_passed(&reader, desk->passed, step, layers.first, err);
        if (!before) return false;
    }
    if (!wire_read_whole(&reader)) return fail(err, "a step has bytes left over");

    PipelineStage *stage = &layout->stage.link;
    stage->submit(stage, step, before);
    StageOutput output = stage->collect(stage, step);

    WireWriter writer = {.data = tray, .capacity = desk->trays.capacity};
    if (layers.end == desk->model.shape->layer_count)
        wire_put_results(&writer, desk->model, step, output.results);
    else
        wire_put_passed(&writer, step, &output);

    CHECK(!writer.overflowed);
    *length = writer.length;
    return true;
}
