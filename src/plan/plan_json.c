/* A plan for programs: as JSON, and its flags as arguments. */
#include <stdio.h>

#include "base/json_writer.h"
#include "plan/plan.h"

static void add_flag(FlagWords *out, const char *flag, size_t value, const char *unit) {
    if (value == 0) return;

    snprintf(out->words[out->count++], sizeof out->words[0], "%s", flag);
    snprintf(out->words[out->count++], sizeof out->words[0], "%zu%s", value, unit);
}

FlagWords plan_flag_words(PlanFlags flags) {
    FlagWords out = {0};

    if (flags.memory % GIB == 0)
        add_flag(&out, "--memory", flags.memory / GIB, "GiB");
    else if (flags.memory % MIB == 0)
        add_flag(&out, "--memory", flags.memory / MIB, "MiB");
    else if (flags.memory % 1000000 == 0)
        add_flag(&out, "--memory", flags.memory / 1000000, "MB");
    else
        add_flag(&out, "--memory", flags.memory, "B");

    add_flag(&out, "--max-model-len", flags.sizes.max_model_len, "");
    add_flag(&out, "--max-total-tokens", flags.sizes.kv_tokens, "");
    add_flag(&out, "--max-num-seqs", flags.sizes.max_num_seqs, "");
    add_flag(&out, "--max-num-batched-tokens", flags.sizes.max_num_batched_tokens, "");
    add_flag(&out, "--threads", flags.threads, "");
    if (flags.cache_is_fp8) strcpy(out.words[out.count++], "--kv-cache-dtype=fp8");
    return out;
}

static void write_model(JsonWriter *json, const Plan *plan, const char *name) {
    const StageSpec *stage = &plan->stage;

    json_begin_object(json, NULL);
    json_put_string(json, "name", name);
    json_put_size(json, "checkpoint_bytes", plan->checkpoint_bytes);
    json_put_size(json, "kv_bytes_per_token",
                  shape_cache_need(stage->shape, stage->cache_is_fp8).token_bytes);
    json_put_size(json, "max_model_len", stage->sizes.max_model_len);
    json_put_size(json, "largest_context", plan->largest_context);
    json_put_size(json, "kv_tokens", stage->sizes.kv_tokens);
    json_put_string(json, "kv_cache_dtype", stage->cache_is_fp8 ? "fp8" : "auto");
    json_put_size(json, "max_num_seqs", stage->sizes.max_num_seqs);
    json_put_size(json, "max_num_batched_tokens", stage->sizes.max_num_batched_tokens);
    json_put_size(json, "tensor_parallel_size", 1);
    json_put_size(json, "pipeline_parallel_size", 1);
    json_end_object(json);
}

static void write_device(JsonWriter *json, const Plan *plan, const char *name) {
    json_begin_object(json, NULL);
    json_put_string(json, "name", "cpu");
    json_put_size(json, "machine", 0);
    json_put_size(json, "limit_bytes", plan->limit_bytes);
    json_put_size(json, "total_bytes", plan->demand.total);

    json_begin_object(json, "bytes");
    for (Part part = 0; part < PART_COUNT; part++)
        json_put_size(json, part_key(part), plan->demand.bytes[part]);
    json_end_object(json);

    json_begin_array(json, "stages");
    json_begin_object(json, NULL);
    json_put_string(json, "model", name);
    json_begin_array(json, "layers");
    json_put_size(json, NULL, plan->stage.layers.first);
    json_put_size(json, NULL, plan->stage.layers.end);
    json_end_array(json);
    json_end_object(json);
    json_end_array(json);

    json_end_object(json);
}

static void write_remedy(JsonWriter *json, const Plan *plan, const Remedy *remedy) {
    FlagWords flags = plan_flag_words(remedy->flags);

    json_begin_object(json, NULL);
    json_put_string(json, "summary", remedy->summary);
    json_begin_array(json, "args");
    json_put_string(json, NULL, plan->model);
    for (size_t i = 0; i < flags.count; i++) json_put_string(json, NULL, flags.words[i]);
    json_end_array(json);
    json_end_object(json);
}

void plan_write_json(const Plan *plan, const char *name, Buffer *out) {
    JsonWriter json = {.out = out};

    json_begin_object(&json, NULL);
    json_put_bool(&json, "fits", plan->fits);
    json_put_string(&json, "reason", plan->fits ? NULL : plan->reason);
    json_put_bool(&json, "estimated", plan->estimated);

    json_begin_array(&json, "models");
    write_model(&json, plan, name);
    json_end_array(&json);

    json_begin_array(&json, "devices");
    write_device(&json, plan, name);
    json_end_array(&json);

    json_begin_array(&json, "remedies");
    for (uint32_t i = 0; i < plan->remedy_count; i++) write_remedy(&json, plan, &plan->remedies[i]);
    json_end_array(&json);

    json_end_object(&json);
}
