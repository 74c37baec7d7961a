#include "cluster/elastic/head/chart.h"

#include "cluster/elastic/worker/tenancy.h"

static void demand_add(Demand *sum, const Demand *more) {
    for (Part part = 0; part < PART_COUNT; part++) sum->bytes[part] += more->bytes[part];
    sum->total += more->total;
    sum->driver_bytes += more->driver_bytes;
}

static PlannedDevice *add_device(Chart *chart, uint32_t machine, const Member *member,
                                 DeviceKind kind, size_t limit_bytes) {
    uint32_t index = chart->plan.device_count++;
    CHECK(index < DEVICES_MAX);

    chart->devices[index] = member->device;
    chart->hosts[index] = member->host;
    chart->addresses[index] = member->address;
    chart->products[index] = (Product){
        kind == DEVICE_CPU ? cpu_product->name : chart->devices[index].text, .kind = kind};

    PlannedDevice *planned = &chart->plan.devices[index];
    *planned = (PlannedDevice){.device = {
                                   .product = &chart->products[index],
                                   .machine = machine,
                                   .host = kind == DEVICE_GPU ? index + 1 : index,
                                   .limit_bytes = limit_bytes,
                                   .safe_bytes = limit_bytes,
                                   .limit_phrase = "its machine",
                                   .host_name = chart->hosts[index].text,
                               }};
    if (machine != OWN_MEMBER) planned->address = chart->addresses[index].text;
    return planned;
}

/* Gives its host. */
static PlannedDevice *add_member(Chart *chart, uint32_t machine, const Member *member) {
    const Lender *lender = &member->lender;
    PlannedDevice *device = add_device(chart, machine, member, lender->kind, lender->device_bytes);
    PlannedDevice *host = device;

    if (lender->kind == DEVICE_GPU) {
        host = add_device(chart, machine, member, DEVICE_CPU, lender->host_bytes);
        host->device.is_only_host = true;
    }
    if (member->stage == NO_STAGE) return host;

    device->layers[0] = lender->held;
    device->demand = member->demand.device;
    demand_add(&host->demand, &member->demand.host);
    host->link_bytes = tenancy_link_bytes();
    chart->plan.models[0].stage_count++;
    return host;
}

void chart_draw(Chart *chart, const Plan *front, const Member *members) {
    const PlannedDevice *own = &front->devices[0];
    chart->plan = *front;

    if (members[OWN_MEMBER].is_present) {
        chart->plan.device_count = 0;
        PlannedDevice *host = add_member(chart, OWN_MEMBER, &members[OWN_MEMBER]);

        demand_add(&host->demand, &own->demand);
        host->link_bytes += own->link_bytes;
        host->device.limit_bytes = own->device.limit_bytes;
        host->device.limit_phrase = own->device.limit_phrase;
    }

    for (uint32_t i = OWN_MEMBER + 1; i < LENDERS_MAX; i++)
        if (members[i].is_present) add_member(chart, i, &members[i]);
}
