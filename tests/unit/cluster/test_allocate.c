/* The allocator, against a brute force that knows only the whole layout of each range. */
#include "unit/unit.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cluster/allocate/allocate.h"

#define SMALL_LAYERS_MAX 12
#define SMALL_LENDERS_MAX 6
#define CASES 120
#define EXTRA_BYTES (3 * MIB)

#define LLAMA "\"model_type\": \"llama\", \"num_attention_heads\": 8, \"num_key_value_heads\": 2, "

/* Even layers; a head that is also the embedding; layers of two sizes. */
static const char *const small_configs[] = {
    LLAMA "\"hidden_size\": 4096, \"intermediate_size\": 14336, \"num_hidden_layers\": 12, "
          "\"vocab_size\": 128256",
    LLAMA "\"hidden_size\": 1024, \"intermediate_size\": 3072, \"num_hidden_layers\": 10, "
          "\"vocab_size\": 32000, \"tie_word_embeddings\": true",
    "\"model_type\": \"qwen3_moe\", \"num_attention_heads\": 8, \"num_key_value_heads\": 2, "
    "\"hidden_size\": 2048, \"intermediate_size\": 6144, \"num_hidden_layers\": 11, "
    "\"vocab_size\": 64000, \"num_experts\": 32, \"num_experts_per_tok\": 2, "
    "\"moe_intermediate_size\": 768, \"mlp_only_layers\": [0, 1, 2, 7]",
};

static const char deep_config[] =
    LLAMA "\"hidden_size\": 8192, \"intermediate_size\": 28672, \"num_hidden_layers\": 80, "
          "\"vocab_size\": 128256";

static const uint32_t thread_counts[] = {2, 24};

typedef struct Rig {
    Subject subject;
    StageSpec whole;
    uint32_t layer_count;
    Arena memory;
    Allocator *allocator;

    /* By device, threads, first and end. */
    Footprint ranges[2][2][SMALL_LAYERS_MAX][SMALL_LAYERS_MAX + 1];

    Lender lenders[LENDERS_MAX];
    uint32_t lender_count;
    Allocation allocation;
} Rig;

static Rig rig;

static void open_config(const char *settings) {
    char folder[] = "/tmp/snug-allocate-XXXXXX";
    Path path;
    Error err;
    assert_ok(mkdtemp(folder) && path_format(&path, &err, "%s/config.json", folder), err);

    FILE *file = fopen(path.text, "w");
    fprintf(file, "{%s, \"max_position_embeddings\": 8192}", settings);
    fclose(file);

    bool is_open = subject_open(&rig.subject, folder, &err);
    rig.subject.name = "the model";
    unlink(path.text);
    rmdir(folder);
    assert_ok(is_open, err);
}

static Footprint measure(bool is_gpu, uint32_t thread_count, LayerRange layers) {
    StageSpec spec = rig.whole;
    spec.layers = layers;
    spec.thread_count = thread_count;
    spec.device = is_gpu ? gpu_imagined() : NULL;

    Footprint footprint;
    Error err;
    assert_ok(layout_measure(&spec, &footprint, &err), err);
    return footprint;
}

static void open_rig(const char *settings) {
    open_config(settings);
    rig.layer_count = rig.subject.shape.layer_count;
    rig.whole = (StageSpec){
        .checkpoint = rig.subject.checkpoint,
        .shape = &rig.subject.shape,
        .sizes = {.max_model_len = 4096,
                  .kv_tokens = 8192,
                  .max_num_seqs = 16,
                  .max_num_batched_tokens = 256},
        .thread_count = thread_counts[0],
        .kernels = &kernels_reference,
    };

    Arena counted = {0};
    allocator_layout(&counted, rig.layer_count);
    rig.memory = test_arena(counted.used);
    rig.allocator = allocator_layout(&rig.memory, rig.layer_count);

    Error err;
    assert_ok(allocator_open(rig.allocator, &rig.subject, &rig.whole, EXTRA_BYTES, &err), err);
}

static void close_rig(void) {
    allocator_close(rig.allocator);
    arena_release(&rig.memory);
    subject_close(&rig.subject);
}

static void measure_ranges(void) {
    for (uint32_t way = 0; way < 4; way++)
        for (uint32_t first = 0; first < rig.layer_count; first++)
            for (uint32_t end = first + 1; end <= rig.layer_count; end++)
                rig.ranges[way / 2][way % 2][first][end] =
                    measure(way / 2, thread_counts[way % 2], (LayerRange){first, end});
}

static size_t model_bytes(void) {
    Footprint whole = measure(false, 1, (LayerRange){0, rig.layer_count});
    return whole.used[REGION_WEIGHTS] + whole.used[REGION_KV_CACHE];
}

static double draw_between(uint64_t *seed, double low, double high) {
    return low * pow(high / low, (random_float(seed) + 1) / 2);
}

/* With room for about `bytes` of the model. */
static Lender draw_lender(uint64_t *seed, double bytes) {
    static const DeviceKind kinds[] = {DEVICE_CPU, DEVICE_CPU, DEVICE_GPU, DEVICE_UNIFIED};
    Lender lender = {.kind = kinds[random_below(seed, COUNT(kinds))], .host_bytes = 4 * GIB};

    lender.thread_count = thread_counts[random_below(seed, COUNT(thread_counts))];
    lender.device_bytes = (size_t)draw_between(seed, bytes / 2, bytes * 2);
    lender.device_bytes += lender.kind == DEVICE_CPU ? 64 * MIB : 800 * MIB;
    lender.bytes_per_second = draw_between(seed, 1e10, 1e12);
    lender.hop_seconds = draw_between(seed, 1e-4, 2e-2);
    return lender;
}

static void draw_lenders(uint64_t *seed, uint32_t count, double bytes_each) {
    rig.lender_count = count;
    for (uint32_t i = 0; i < count; i++) rig.lenders[i] = draw_lender(seed, bytes_each);
}

static bool fits(const Lender *lender, const Footprint *footprint) {
    LenderDemand demand = lender_demand(lender, footprint, EXTRA_BYTES);
    return lender_holds(lender, demand.device.total, demand.host.total);
}

/* Checks what every answer must be, by the whole layout. */
static const Allocation *place(void) {
    const Allocation *allocation = &rig.allocation;
    allocator_place(rig.allocator, rig.lenders, rig.lender_count, &rig.allocation);

    bool is_used[LENDERS_MAX] = {0};
    uint32_t end = 0;
    uint32_t gaps = 0;

    for (uint32_t i = 0; i < allocation->stage_count; i++) {
        Allotment stage = allocation->stages[i];
        const Lender *lender = &rig.lenders[stage.lender];
        assert_true(stage.lender < rig.lender_count && !is_used[stage.lender]);
        assert_true(end <= stage.layers.first && stage.layers.first < stage.layers.end);

        Footprint footprint =
            measure(lender->kind != DEVICE_CPU, max_u32(lender->thread_count, 1), stage.layers);
        size_t exact = lender_demand(lender, &footprint, EXTRA_BYTES).device.total;
        assert_in_range(stage.demand.device.total, exact, exact + 4 * PAGE_BYTES);
        assert_true(fits(lender, &footprint));

        is_used[stage.lender] = true;
        gaps += stage.layers.first > end;
        end = stage.layers.end;
    }

    assert_int_equal(gaps + (end < rig.layer_count), allocation->missing_bytes > 0);
    return allocation;
}

static void load_allocation(void) {
    for (uint32_t i = 0; i < rig.lender_count; i++) rig.lenders[i].held = (LayerRange){0};
    for (uint32_t i = 0; i < rig.allocation.stage_count; i++)
        rig.lenders[rig.allocation.stages[i].lender].held = rig.allocation.stages[i].layers;
}

static void lose_lender(uint32_t index) {
    rig.lenders[index] = rig.lenders[--rig.lender_count];
}

typedef struct Score {
    uint32_t moved;
    double seconds;
} Score;

static Score add_stage(Score score, const Lender *lender, LayerRange layers) {
    const Footprint *footprint = &rig.ranges[0][0][layers.first][layers.end];
    size_t read_bytes = footprint->used[REGION_WEIGHTS] - footprint->idle_bytes;

    score.seconds += lender->hop_seconds + (double)read_bytes / lender->bytes_per_second;
    for (uint32_t i = layers.first; i < layers.end; i++)
        score.moved += i < lender->held.first || i >= lender->held.end;
    return score;
}

/* Every order of every choice of lenders, with every cut. */
static void try_all(uint32_t first, uint32_t used, Score score, Score *best) {
    if (score.moved > best->moved || (score.moved == best->moved && score.seconds >= best->seconds))
        return;
    if (first == rig.layer_count) *best = score;

    for (uint32_t i = 0; i < rig.lender_count; i++) {
        const Lender *lender = &rig.lenders[i];
        bool has_more_threads = lender->thread_count == thread_counts[1];

        for (uint32_t end = first + 1; !(used >> i & 1) && end <= rig.layer_count; end++)
            if (fits(lender, &rig.ranges[lender->kind != DEVICE_CPU][has_more_threads][first][end]))
                try_all(end, used | 1U << i, add_stage(score, lender, (LayerRange){first, end}),
                        best);
    }
}

typedef struct Tally {
    uint32_t fitting;
    uint32_t short_of_memory;
    double worst_ratio;
} Tally;

static bool compare_with_brute_force(uint64_t seed, Tally *tally) {
    Score best = {UINT32_MAX, 0};
    try_all(0, 0, (Score){0}, &best);

    const Allocation *allocation = place();
    bool is_possible = best.moved != UINT32_MAX;
    assert_that((allocation->missing_bytes == 0) == is_possible, "seed %u: fit", (unsigned)seed);

    *(is_possible ? &tally->fitting : &tally->short_of_memory) += 1;
    if (!is_possible) return false;

    Score own = {0};
    for (uint32_t i = 0; i < allocation->stage_count; i++)
        own = add_stage(own, &rig.lenders[allocation->stages[i].lender],
                        allocation->stages[i].layers);

    assert_int_equal(allocation->moved_layers, own.moved);
    assert_true(fabs(allocation->token_seconds / own.seconds - 1) < 1e-3);
    assert_that(own.moved == best.moved && own.seconds <= 1.05 * best.seconds,
                "seed %u: %u layers and %g s, and the best is %u and %g", (unsigned)seed, own.moved,
                own.seconds, best.moved, best.seconds);

    tally->worst_ratio = fmax(tally->worst_ratio, own.seconds / best.seconds);
    return true;
}

TEST(it_is_within_5_percent_of_brute_force_at_first_and_after_a_loss) {
    Tally tally = {0};

    for (size_t config = 0; config < COUNT(small_configs); config++) {
        open_rig(small_configs[config]);
        measure_ranges();

        for (uint64_t number = config * CASES; number < (config + 1) * CASES; number++) {
            uint64_t seed = number << 32;
            uint32_t count = 2 + random_below(&seed, SMALL_LENDERS_MAX - 1);
            draw_lenders(&seed, count, draw_between(&seed, 1, 2.2) * (double)model_bytes() / count);
            if (!compare_with_brute_force(number, &tally)) continue;

            load_allocation();
            lose_lender(
                rig.allocation.stages[random_below(&seed, rig.allocation.stage_count)].lender);
            compare_with_brute_force(number, &tally);
        }
        close_rig();
    }

    print_message("%u cases fit and %u did not; the worst took %.4f of the best time\n",
                  tally.fitting, tally.short_of_memory, tally.worst_ratio);
    assert_true(tally.fitting > CASES && tally.short_of_memory > CASES / 4);
}

static void join_with(size_t bytes) {
    rig.lenders[rig.lender_count++] = (Lender){
        .thread_count = rig.whole.thread_count, .device_bytes = bytes, .bytes_per_second = 1e10};
}

TEST(a_machine_with_what_is_missing_makes_it_fit) {
    const char *configs[] = {small_configs[0], small_configs[1], small_configs[2], deep_config};
    uint32_t short_count = 0;

    for (size_t config = 0; config < COUNT(configs); config++) {
        open_rig(configs[config]);

        for (uint32_t count = 0; count < min_u32(rig.layer_count / 2, 16); count++) {
            uint64_t seed = (uint64_t)count << 32;
            draw_lenders(&seed, count, 0.6 * (double)model_bytes() / (count + 1));

            size_t missing = place()->missing_bytes;
            if (missing == 0) continue;

            short_count++;
            join_with(missing);
            assert_int_equal(place()->missing_bytes, 0);

            rig.lenders[count].device_bytes = missing - 2 * model_bytes() / rig.layer_count;
            assert_true(place()->missing_bytes > 0);
        }
        close_rig();
    }
    assert_true(short_count > 20);
}

TEST(among_256_machines_only_the_lost_layers_move) {
    open_rig(deep_config);
    uint64_t seed = 1;
    draw_lenders(&seed, LENDERS_MAX, 8.0 * GIB);
    assert_int_equal(place()->moved_layers, rig.layer_count);
    assert_int_equal(rig.allocation.missing_bytes, 0);

    load_allocation();
    assert_int_equal(place()->moved_layers, 0);

    for (uint32_t losses = 1; losses <= 3; losses++) {
        uint32_t lost_layers = 0;
        for (uint32_t i = 0; i < losses; i++) {
            Allotment stage = rig.allocation.stages[i * (rig.allocation.stage_count - 1) / 2];
            lost_layers += stage.layers.end - stage.layers.first;
            rig.lenders[stage.lender] = (Lender){0};
        }

        assert_int_equal(place()->moved_layers, lost_layers);
        assert_int_equal(rig.allocation.missing_bytes, 0);
        load_allocation();
    }
    close_rig();
}

TEST(a_card_needs_room_on_its_host_too) {
    open_rig(small_configs[1]);
    rig.lender_count = 1;
    rig.lenders[0] = (Lender){DEVICE_GPU, 2, .device_bytes = 80 * GIB, .host_bytes = 100 * MIB};
    assert_int_equal(place()->stage_count, 0);

    rig.lenders[0].host_bytes = GIB;
    assert_int_equal(place()->missing_bytes, 0);
    close_rig();
}

TEST(a_peer_may_say_anything_of_itself) {
    static const double figures[] = {NAN, INFINITY, -INFINITY, 0, -1, 1e-300, 1e300};
    static const uint32_t counts[] = {0, 1, 5, 11, 1000, UINT32_MAX};
    static const size_t sizes[] = {0, 1, 4 * GIB, 9 * GIB, 20 * GIB};
    open_rig(small_configs[0]);

    for (uint64_t seed = 0, round = 0; round < 100; round++) {
        rig.lender_count = 4;
        for (Lender *lender = rig.lenders; lender < rig.lenders + rig.lender_count; lender++) {
            lender->kind = random_below(&seed, 4);
            lender->thread_count = counts[random_below(&seed, COUNT(counts))];
            lender->device_bytes = lender->host_bytes = sizes[random_below(&seed, COUNT(sizes))];
            lender->bytes_per_second = figures[random_below(&seed, COUNT(figures))];
            lender->hop_seconds = figures[random_below(&seed, COUNT(figures))];
            lender->held.first = counts[random_below(&seed, COUNT(counts))];
            lender->held.end = counts[random_below(&seed, COUNT(counts))];
        }
        assert_true(isfinite(place()->token_seconds));
    }
    close_rig();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_within_5_percent_of_brute_force_at_first_and_after_a_loss),
        cmocka_unit_test(a_machine_with_what_is_missing_makes_it_fit),
        cmocka_unit_test(among_256_machines_only_the_lost_layers_move),
        cmocka_unit_test(a_card_needs_room_on_its_host_too),
        cmocka_unit_test(a_peer_may_say_anything_of_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
