/* Takes the words of `snug plan --on`, and a sequence of 32-bit token ids on standard input. Every
 * device of the plan becomes a process, which loads the stage planned for it. Each prints a line of
 * JSON with the bytes that it read, and the rank that samples adds every token's logprob, or the
 * last one's hidden row. SNUG_TEST_DEVICE stands in for each of the plan's GPUs. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/planned.h"
#include "engine/rehearsal.h"

#define TOKENS_MAX 4096
#define RANKS_MAX 16
#define SLOT_FLOATS MIB
#define STAGING_BYTES (32 * MIB)

/* So that none outlives a driver that was killed. */
#define RANK_SECONDS_MAX 600

/* The last tokens go one to a step, as they do in decoding. */
#define DECODED_TOKENS 4

/* In memory that all the processes share. */
typedef struct Board {
    pthread_barrier_t everyone;
    pthread_barrier_t groups[RANKS_MAX];
    float slots[RANKS_MAX][SLOT_FLOATS];

    StageOutput passed;
    float passed_values[PASSED_COUNT][SLOT_FLOATS];
} Board;

typedef struct Rank {
    Collective collective;
    Board *board;
    uint32_t device;
    uint32_t group;
    uint32_t group_count;
    Share share;
    size_t summed_count; /* Of floats. */

    Layout layout;
    uint32_t tokens[TOKENS_MAX];
    uint32_t token_count;
} Rank;

static void meet_group(const Rank *rank) {
    pthread_barrier_wait(&rank->board->groups[rank->group]);
}

static float *slot_of(const Rank *rank, uint32_t index) {
    return rank->board->slots[rank->group * rank->share.count + index];
}

static void post(const Rank *rank, const float *values, size_t count) {
    CHECK(count <= SLOT_FLOATS);
    memcpy(slot_of(rank, rank->share.index), values, count * sizeof *values);
    meet_group(rank);
}

static void all_reduce(Collective *collective, float *values, size_t count) {
    Rank *rank = (Rank *)collective;
    post(rank, values, count);
    memset(values, 0, count * sizeof *values);

    for (uint32_t index = 0; index < rank->share.count; index++) {
        const float *theirs = slot_of(rank, index);
        for (size_t i = 0; i < count; i++) values[i] += theirs[i];
    }
    rank->summed_count += count;
    meet_group(rank);
}

static void gather(Collective *collective, const float *own, size_t count, float *all) {
    const Rank *rank = (Rank *)collective;
    post(rank, own, count);

    for (uint32_t index = 0; all && index < rank->share.count; index++)
        memcpy(all + index * count, slot_of(rank, index), count * sizeof *all);
    meet_group(rank);
}

/* As the kernel counts them. */
static size_t bytes_read(void) {
    char line[64];
    FILE *file = fopen("/proc/self/io", "r");
    if (!file) return 0;

    CHECK(fgets(line, sizeof line, file));
    fclose(file);
    return strtoull(line + strlen("rchar:"), NULL, 10);
}

static bool carve(Rank *rank, const StageSpec *spec, GpuRegion *on_gpu, Error *err) {
    Footprint footprint;
    if (!layout_measure(spec, &footprint, err)) return false;

    size_t bytes = 0;
    Arena given[REGION_COUNT] = {0};
    for (Region region = 0; region < REGION_COUNT; region++) {
        bytes += region_bytes(&footprint, region);
        if (!spec->device || region >= REGION_TABLE) continue;

        on_gpu[region].chunk_bytes_max = spec->device->chunk_bytes_max;
        given[region] = gpu_region_arena(&on_gpu[region], region_bytes(&footprint, region));
    }

    Arena memory = {.size = bytes};
    memory.base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory.base != MAP_FAILED);
    return layout_carve(&rank->layout, spec, &footprint, &memory, given, err);
}

static bool reserve_gpu(const Rank *rank, const StageSpec *spec, GpuRegion *on_gpu, Error *err) {
    Gpu *gpu = spec->device;
    for (Region region = 0; region < REGION_TABLE; region++)
        if (!gpu->ops->reserve(gpu, &on_gpu[region], err)) return false;

    gpu->ops->set_threads(gpu, 1);
    if (!rehearsal_run(&rank->layout.stage, spec->sizes, GPU_REHEARSES, err)) return false;

    gpu->ops->clear(&on_gpu[REGION_KV_CACHE]);
    return true;
}

static bool open_stage(Rank *rank, StageSpec *spec, Error *err) {
    static LocalGpus local;
    static GpuRegion on_gpu[REGION_TABLE];

    if (spec->device) {
        const char *name = getenv("SNUG_TEST_DEVICE");
        if (!name) return fail(err, "set SNUG_TEST_DEVICE to run a plan for GPUs");
        if (!local_gpus_open(&local, name, err)) return false;
        spec->device = local.gpus[0].gpu;
    }

    spec->collective = &rank->collective;
    return carve(rank, spec, on_gpu, err) &&
           (!spec->device || reserve_gpu(rank, spec, on_gpu, err));
}

/* The first rank's rows go on, and the others must have the same. */
static void pass_on(const Rank *rank, const StageOutput *output, uint32_t row_count) {
    Board *board = rank->board;
    meet_group(rank);

    for (PassedBuffer buffer = 0; buffer < PASSED_COUNT; buffer++) {
        PassedRows rows = output->buffers[buffer];
        float *kept = rows.values ? board->passed_values[buffer] : NULL;
        size_t bytes = (size_t)row_count * rows.columns * sizeof(float);
        CHECK(bytes <= sizeof board->passed_values[buffer]);

        if (rank->share.index == 0)
            board->passed.buffers[buffer] = (PassedRows){kept, rows.columns};
        if (rank->share.index == 0 && kept) memcpy(kept, rows.values, bytes);
        meet_group(rank);
        CHECK(!kept || memcmp(kept, rows.values, bytes) == 0);
    }
}

static const SampleResult *run_step(Rank *rank, const Step *step) {
    PipelineStage *stage = &rank->layout.stage.link;
    StageOutput output = {0};

    for (uint32_t group = 0; group < rank->group_count; group++) {
        if (group == rank->group) {
            stage->submit(stage, step, group > 0 ? &rank->board->passed : NULL);
            output = stage->collect(stage, step);
            pass_on(rank, &output, step->batch.row_count);
        }
        pthread_barrier_wait(&rank->board->everyone);
    }
    return output.results;
}

static void print_result(FILE *out, const SampleResult *result, const Shape *shape) {
    if (!shape->embeds) fprintf(out, "%.9g, ", (double)result->logprob);
    for (uint32_t i = 0; shape->embeds && i < shape->width; i++)
        fprintf(out, "%.9g, ", (double)result->hidden[i]);
}

static void run_rows(Rank *rank, uint32_t first, uint32_t count, FILE *out) {
    static const uint32_t row_spans[TOKENS_MAX];
    static uint32_t pages[TOKENS_MAX / KV_PAGE_TOKENS];
    static Sample samples[TOKENS_MAX];
    const Shape *shape = rank->layout.stage.model.shape;

    for (uint32_t i = 0; i < COUNT(pages); i++) pages[i] = i;
    Span span = {.row_count = count, .first_position = first, .pages = pages};
    Step step = {.batch = {rank->tokens + first, row_spans, count, &span, 1}, .samples = samples};

    for (uint32_t row = 0; row < count; row++)
        if ((first + row + 1 == rank->token_count) == shape->embeds)
            samples[step.sample_count++] = (Sample){.row = row,
                                                    .position = first + row + 1,
                                                    .tokens = rank->tokens,
                                                    .prompt_count = rank->token_count,
                                                    .wants_hidden = shape->embeds,
                                                    .wants_logprobs = !shape->embeds};

    const SampleResult *results = run_step(rank, &step);
    for (uint32_t i = 0; results && i < step.sample_count; i++)
        print_result(out, &results[i], shape);
}

static void run_sequence(Rank *rank, uint32_t step_rows, FILE *out) {
    uint32_t prompt_count = rank->token_count - min_u32(DECODED_TOKENS, rank->token_count);

    for (uint32_t first = 0, count = 0; first < rank->token_count; first += count) {
        count = first < prompt_count ? min_u32(step_rows, prompt_count - first) : 1;
        run_rows(rank, first, count, out);
    }
}

static bool run_rank(Rank *rank, const Plan *plan, Error *err) {
    StageSpec spec = plan_stage(plan, 0, rank->device);
    rank->share = (Share){spec.share_index, spec.share_count};
    if (!open_stage(rank, &spec, err)) return false;

    static _Alignas(ARENA_ALIGN) uint8_t staging[STAGING_BYTES];
    size_t before = bytes_read();
    if (!stage_load(&rank->layout.stage, (Arena){.base = staging, .size = sizeof staging},
                    (Progress){0}, err))
        return false;
    size_t loaded = bytes_read() - before;

    char *values = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&values, &length);
    CHECK(out);
    run_sequence(rank, spec.sizes.max_num_batched_tokens, out);
    fclose(out);

    /* One line at a time. */
    for (uint32_t device = 0; device < rank->group_count * rank->share.count; device++) {
        if (device == rank->group * rank->share.count + rank->share.index)
            printf("{\"read\": %zu, \"summed\": %zu, \"values\": [%.*s]}\n", loaded,
                   rank->summed_count, (int)sub_sat(length, 2), values);
        fflush(stdout);
        pthread_barrier_wait(&rank->board->everyone);
    }
    free(values);
    return true;
}

static Board *open_board(uint32_t group_count, uint32_t group_size) {
    Board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(board != MAP_FAILED && group_count * group_size <= RANKS_MAX);

    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);

    pthread_barrier_init(&board->everyone, &shared, group_count * group_size);
    for (uint32_t i = 0; i < group_count; i++)
        pthread_barrier_init(&board->groups[i], &shared, group_size);
    return board;
}

/* The others would wait for ever for one that failed. */
static bool wait_for_all(pid_t *children, uint32_t count, Error *err) {
    for (uint32_t left = count; left > 0; left--) {
        int status = 0;
        pid_t ended = wait(&status);

        for (uint32_t i = 0; i < count; i++) {
            if (children[i] == ended) children[i] = 0;
            if (children[i] > 0 && status != 0) kill(children[i], SIGKILL);
        }
        if (status != 0) return fail(err, "a rank ended with the status %d", status);
    }
    return true;
}

static bool run_all(const Plan *plan, Error *err) {
    static Rank rank = {.collective = {all_reduce, gather}};
    const PlannedModel *model = &plan->models[0];
    if (!plan->fits) return fail(err, "the plan does not fit: %s", plan->reason);

    rank.token_count = (uint32_t)fread(rank.tokens, sizeof *rank.tokens, TOKENS_MAX, stdin);
    rank.group_count = model->stage_count;
    rank.board = open_board(model->stage_count, model->whole.share_count);

    pid_t children[RANKS_MAX];
    uint32_t count = 0;
    for (rank.device = 0; rank.device < plan->device_count; rank.device++) {
        if (range_is_empty(plan->devices[rank.device].layers[0])) continue;

        rank.group = count / model->whole.share_count;
        pid_t child = fork();
        CHECK(child >= 0);
        children[count++] = child;
        if (child > 0) continue;

        alarm(RANK_SECONDS_MAX);
        bool done = run_rank(&rank, plan, err);
        if (!done) log_error("%s", err->message);
        _exit(!done);
    }
    return wait_for_all(children, count, err);
}

int main(int argc, char **argv) {
    static Options options;
    static Planned planned;
    Error err;

    bool done = options_parse(argc, argv, &options, &err) &&
                planned_open(&planned, &options, &err) && run_all(&planned.plan, &err);
    planned_close(&planned);
    options_close(&options);
    if (!done) log_error("%s", err.message);
    return !done;
}
