#include "cluster/allocate/lender.h"

LenderDemand lender_demand(const Lender *lender, const Footprint *stage, size_t extra_bytes) {
    Load device = {0};
    Load host = {0};
    bool is_card = lender->kind == DEVICE_GPU;
    load_add(&device, is_card ? &host : &device, stage, lender->kind != DEVICE_CPU, false);

    size_t process_bytes = process_allowance(lender->thread_count, extra_bytes, false);
    return (LenderDemand){load_demand(&device, process_bytes), load_demand(&host, process_bytes)};
}
