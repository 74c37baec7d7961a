#include "cluster/elastic/worker/worker.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "cluster/allocate/speed.h"
#include "cluster/elastic/link/socket.h"
#include "cluster/elastic/worker/caller.h"
#include "plan/hardware/crew.h"

#define TALKING_STACK_BYTES (512 * KIB)
#define COMPUTING_STACK_BYTES (4 * MIB)

#define STOP_SECONDS 2.0
#define STOP_POLL_MICROSECONDS 2000

/* After memory that seemed free was not, it lends this share less than it was asked for. */
#define RETREAT_SHARE 16

/* Speed is measured before there is a plan, so within the allowances that every plan has. */
#define CPU_PROBE_BYTES (26 * MIB)
#define GPU_PROBE_BYTES (DRIVER_BYTES / 2)

struct Worker {
    WorkerOptions options;
    Mailbox mailbox;
    Caller caller;
    pthread_t talking_thread;
    pthread_t computing_thread;
    atomic_bool has_finished;

    Lender lender;
    Gpu *device;
    const Kernels *kernels;
    Tenancy tenancy;
    Lease wanted;
    bool was_called_off;
    uint64_t checked_model_id;
};

static bool is_local(const Worker *worker) {
    return worker->options.local_context != NULL;
}

/* While it holds no layers. */
static void measure_room(Worker *worker) {
    const WorkerOptions *options = &worker->options;
    Supply supply = supply_query("");
    local_gpus_query(options->gpus);
    supply.local = options->gpus;

    Hardware hardware;
    Error err;
    CHECK(hardware_list(&hardware, &(Machines){0}, &supply, options->memory, &err));

    const Device *device = &hardware.devices[0];
    size_t host_bytes = sub_sat(hardware.devices[device->host].safe_bytes, options->kept_bytes);

    Lender *lender = &worker->lender;
    lender->kind = device->product->kind;
    lender->thread_count = options->threads ? options->threads : supply_threads(&supply);
    lender->device_bytes = lender->kind == DEVICE_GPU ? device->safe_bytes : host_bytes;
    lender->host_bytes = host_bytes;
    worker->device = device->gpu;
}

static bool ask_head(void *context, Text request, Text *reply, Error *err) {
    Worker *worker = context;
    if (mailbox_ask(&worker->mailbox, &worker->wanted, request, reply)) return true;

    worker->was_called_off = true;
    return fail(err, "the head called the load off");
}

static void report_progress(void *context, const char *label, uint64_t done, uint64_t total) {
    Worker *worker = context;
    mailbox_report_progress(&worker->mailbox, done >= total ? 100 : (uint32_t)(100 * done / total));
    if (!is_local(worker)) log_progress(NULL, label, done, total);
}

static void describe_tenancy(const Tenancy *tenancy) {
    ParcelTally tally = parcel_tally(tenancy->parcel);

    log_info("serving layers %u-%u in %s; of their tensors, %s came from the head, %s from the "
             "cache and %s from --model",
             tenancy->lease.layers.first, tenancy->lease.layers.end - 1,
             size_text(tenancy->demand.device.total).text, size_text(tally.streamed).text,
             size_text(tally.cached).text, size_text(tally.own).text);
}

/* What it offered may be days old. */
static Lender lender_now(const Worker *worker) {
    Supply supply = supply_query("");
    size_t room_bytes = sub_sat(supply_bytes(&supply), worker->options.kept_bytes);

    Lender lender = worker->lender;
    lender.host_bytes = min_size(lender.host_bytes, room_bytes);
    if (lender.kind != DEVICE_GPU) lender.device_bytes = min_size(lender.device_bytes, room_bytes);
    return lender;
}

static bool open_tenancy(Worker *worker, const Lease *lease, Error *err) {
    TenancyOptions options = {
        .lease = *lease,
        .lender = lender_now(worker),
        .device = worker->device,
        .kernels = worker->kernels,
        .own = worker->options.own,
        .link = {ask_head, worker},
        .progress = {report_progress, worker},
    };
    worker->wanted = *lease;
    worker->was_called_off = false;

    if (!tenancy_open(&worker->tenancy, &options, err)) return false;
    worker->checked_model_id = lease->terms.model_id;
    return true;
}

static void retreat(Worker *worker, const Error *cause) {
    size_t asked = worker->tenancy.demand.device.total;
    log_warning("%s; asking the head for fewer layers", cause->message);

    measure_room(worker);
    worker->lender.device_bytes =
        min_size(worker->lender.device_bytes, asked - asked / RETREAT_SHARE);
    mailbox_report_room(&worker->mailbox, &worker->lender);
}

/* A copy of another model is refused now, and not when this machine is needed. */
static bool stand_by(Worker *worker, const Lease *lease, Error *err) {
    bool needs_check = worker->options.own && !is_local(worker) &&
                       worker->checked_model_id != lease->terms.model_id;
    if (needs_check && !open_tenancy(worker, lease, err)) return worker->was_called_off;

    if (!is_local(worker)) log_info("standing by");
    return true;
}

static bool obey(Worker *worker, const Lease *lease, Error *err) {
    Mailbox *mailbox = &worker->mailbox;
    Tenancy *tenancy = &worker->tenancy;

    if (!tenancy->parcel || !leases_match(&tenancy->lease, lease)) {
        tenancy_close(tenancy);
        mailbox_report_held(mailbox, lease);
        if (range_is_empty(lease->layers)) return stand_by(worker, lease, err);

        if (!open_tenancy(worker, lease, err)) {
            mailbox_report_held(mailbox, &(Lease){0});
            if (worker->was_called_off) return true;

            if (err->kind == ERROR_DOES_NOT_FIT) retreat(worker, err);
            return err->kind == ERROR_DOES_NOT_FIT;
        }
        if (!is_local(worker)) describe_tenancy(tenancy);
    }

    mailbox_report_ready(mailbox, tenancy_trays(tenancy));
    return true;
}

static bool work(Worker *worker, Job job, Error *err) {
    if (job.kind == JOB_ORDER) return obey(worker, &job.lease, err);

    if (job.kind == JOB_MEASURE) {
        measure_room(worker);
        mailbox_report_room(&worker->mailbox, &worker->lender);
        return true;
    }

    if (!tenancy_run(&worker->tenancy, job.tray, &job.length, err))
        return fail_in(err, "the head broke the protocol");
    mailbox_report_output(&worker->mailbox, job.length);
    return true;
}

static void *compute(void *context) {
    Worker *worker = context;
    Error err = {0};

    for (Job job; (job = mailbox_wait(&worker->mailbox)).kind != JOB_END;)
        if (!work(worker, job, &err)) mailbox_end(&worker->mailbox, &err);

    worker->has_finished = true;
    return NULL;
}

/* Only now, as an address-space limit counts the threads' stacks. */
static void introduce(Worker *worker) {
    measure_room(worker);

    Hello hello = {
        .version = PROTOCOL_VERSION,
        .identity = worker->options.identity,
        .host = name_from(text_of(host_name_query().text)),
        .device = name_from(text_of(worker->device ? worker->device->name : cpu_product->name)),
        .lender = worker->lender,
    };
    mailbox_set_hello(&worker->mailbox, &hello);

    if (!is_local(worker))
        log_info("lending %s of %s, which reads weights at %s a second",
                 size_text(worker->lender.device_bytes).text, hello.device.text,
                 size_text((size_t)worker->lender.bytes_per_second).text);
}

static void *talk(void *context) {
    Worker *worker = context;
    introduce(worker);
    caller_run(&worker->caller);

    Error reason;
    CHECK(mailbox_has_ended(&worker->mailbox, &reason));
    if (reason.message[0]) worker->options.gave_up(&reason);
    return NULL;
}

static bool measure(Worker *worker, Error *err) {
    Lender *lender = &worker->lender;
    worker->kernels = kernels_choose(err);
    if (!worker->kernels) return false;

    measure_room(worker);
    size_t least_bytes = process_allowance(lender->thread_count, tenancy_link_bytes(), false);
    if (lender->host_bytes < least_bytes)
        return fail_as(err, ERROR_DOES_NOT_FIT,
                       "%s is too little to lend, as a worker needs %s before any layer; free some "
                       "memory, or raise --memory",
                       size_text(lender->host_bytes).text, size_text(least_bytes).text);

    size_t probe_bytes = worker->device ? GPU_PROBE_BYTES : CPU_PROBE_BYTES;
    SpeedProbe probe = {worker->device, worker->kernels, lender->thread_count,
                        min_size(lender->device_bytes, probe_bytes)};
    return speed_measure(&probe, &lender->bytes_per_second, err);
}

static bool open_caller(Worker *worker, Error *err) {
    const WorkerOptions *options = &worker->options;
    Caller *caller = &worker->caller;

    *caller = (Caller){&worker->mailbox, options->local_context, is_local(worker), options->head,
                       .key = options->key};
    if (caller->is_local) return true;

    if (!cluster_key_pair(options->key, KEY_OF_HEAD, &caller->head_keys, err) ||
        !cluster_key_pair(options->key, KEY_OF_WORKERS, &caller->own_keys, err))
        return false;

    caller->context = context_open(err);
    return caller->context != NULL;
}

static bool start_threads(Worker *worker, Error *err) {
    if (!os_thread_start(&worker->computing_thread, COMPUTING_STACK_BYTES, compute, worker, err))
        return false;
    if (os_thread_start(&worker->talking_thread, TALKING_STACK_BYTES, talk, worker, err))
        return true;

    mailbox_end(&worker->mailbox, err);
    pthread_join(worker->computing_thread, NULL);
    return false;
}

static void close_caller(Worker *worker) {
    if (worker->caller.context && !is_local(worker)) zmq.ctx_term(worker->caller.context);
}

Worker *worker_start(const WorkerOptions *options, Error *err) {
    Worker *worker = calloc(1, sizeof *worker);
    CHECK(worker);
    worker->options = *options;

    if (measure(worker, err) && mailbox_open(&worker->mailbox, err)) {
        if (open_caller(worker, err) && start_threads(worker, err)) return worker;

        close_caller(worker);
        mailbox_close(&worker->mailbox);
    }
    free(worker);
    return NULL;
}

bool worker_stop(Worker *worker) {
    double deadline = os_seconds() + STOP_SECONDS;
    mailbox_end(&worker->mailbox, &(Error){0});
    pthread_join(worker->talking_thread, NULL);
    close_caller(worker);

    while (!worker->has_finished && os_seconds() < deadline) usleep(STOP_POLL_MICROSECONDS);
    if (!worker->has_finished) return false;

    pthread_join(worker->computing_thread, NULL);
    tenancy_close(&worker->tenancy);
    mailbox_close(&worker->mailbox);
    free(worker);
    return true;
}
