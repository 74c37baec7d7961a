/* A plan for programs. */
#include "base/json_writer.h"
#include "plan/plan.h"

typedef struct PlanJson {
    JsonWriter json;
    const Plan *plan;
    const char *const *names;
} PlanJson;

static const char *model_name(const PlanJson *out, uint32_t model) {
    return out->names ? out->names[model] : out->plan->models[model].subject->name;
}

static void put_word(void *json, const char *word) {
    json_put_string(json, NULL, word);
}

static void write_outlook(JsonWriter *json, const PlannedModel *model) {
    json_put_size(json, "largest_context", model->largest_context);
    json_put_size(json, "largest_context_sequences", model->largest_sequences);

    if (model->decode_ceiling > 0)
        json_put_float(json, "decode_ceiling", (float)model->decode_ceiling);
    else
        json_put_null(json, "decode_ceiling");

    json_begin_array(json, "conversions");
    for (size_t i = 0; model->conversions[i]; i++) put_word(json, model->conversions[i]);
    json_end_array(json);

    Error refusal;
    json_put_string(json, "cannot_run",
                    subject_check_runs(model->subject, &refusal) ? NULL : refusal.message);
}

static void write_model(PlanJson *out, uint32_t index) {
    JsonWriter *json = &out->json;
    const PlannedModel *model = &out->plan->models[index];
    const StageSpec *whole = &model->whole;
    CacheNeed need = shape_cache_need(whole->shape, whole->cache_is_fp8);

    json_begin_object(json, NULL);
    json_put_string(json, "name", model_name(out, index));
    json_put_size(json, "checkpoint_bytes", model->checkpoint_bytes);
    json_put_size(json, "kv_bytes_per_token", need.token_bytes);
    json_put_size(json, "kv_bytes_per_sequence", need.sequence_bytes);
    json_put_size(json, "max_model_len", whole->sizes.max_model_len);
    json_put_size(json, "kv_tokens", whole->sizes.kv_tokens);
    json_put_size(json, "kv_tokens_max", engine_kv_tokens_max(whole->sizes));
    json_put_string(json, "kv_cache_dtype", whole->cache_is_fp8 ? "fp8" : "auto");
    json_put_string(json, "quantization", flags_of_model(&out->plan->flags, index).quantization);
    json_put_size(json, "max_num_seqs", whole->sizes.max_num_seqs);
    json_put_size(json, "max_num_batched_tokens", whole->sizes.max_num_batched_tokens);
    json_put_size(json, "tensor_parallel_size", whole->share_count);
    json_put_size(json, "pipeline_parallel_size", model->stage_count);
    write_outlook(json, model);
    json_end_object(json);
}

static void write_stages(PlanJson *out, const PlannedDevice *on) {
    JsonWriter *json = &out->json;
    json_begin_array(json, "stages");

    for (uint32_t model = 0; model < out->plan->model_count; model++) {
        if (range_is_empty(on->layers[model])) continue;

        json_begin_object(json, NULL);
        json_put_string(json, "model", model_name(out, model));
        json_begin_array(json, "layers");
        json_put_size(json, NULL, on->layers[model].first);
        json_put_size(json, NULL, on->layers[model].end);
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_rank(JsonWriter *json, const Plan *plan, const PlannedDevice *on) {
    const Device *device = &on->device;
    bool is_host = on == &plan->devices[device->host];

    json_put_string(json, "hostname", device->host_name);
    json_put_size(json, "rank", device->process);
    json_put_size(json, "threads", device->thread_count);
    json_put_size(json, "mpi_allowance_bytes", is_host ? MPI_BYTES : 0);
}

static void write_member(JsonWriter *json, const PlannedDevice *on) {
    json_put_string(json, "hostname", on->device.host_name);
    json_put_string(json, "address", on->address);
    json_put_size(json, "link_allowance_bytes", on->link_bytes);
}

static void write_device(PlanJson *out, const PlannedDevice *on) {
    JsonWriter *json = &out->json;

    json_begin_object(json, NULL);
    json_put_string(json, "name", on->device.product->name);
    json_put_size(json, "machine", on->device.machine);
    if (on->device.limit_bytes == LIMIT_UNKNOWN)
        json_put_null(json, "limit_bytes");
    else
        json_put_size(json, "limit_bytes", on->device.limit_bytes);
    json_put_size(json, "total_bytes", on->demand.total);

    json_begin_object(json, "bytes");
    for (Part part = 0; part < PART_COUNT; part++)
        json_put_size(json, part_key(part), on->demand.bytes[part]);
    json_end_object(json);

    json_put_size(json, "driver_allowance_bytes", on->demand.driver_bytes);
    if (out->plan->is_elastic)
        write_member(json, on);
    else if (on->device.host_name)
        write_rank(json, out->plan, on);
    write_stages(out, on);
    json_end_object(json);
}

static void write_remedy(PlanJson *out, const Remedy *remedy) {
    JsonWriter *json = &out->json;

    json_begin_object(json, NULL);
    json_put_string(json, "summary", remedy->summary);
    json_begin_array(json, "args");
    plan_write_remedy(out->plan, remedy, (WordSink){put_word, json});
    json_end_array(json);
    json_end_object(json);
}

void plan_write_json(const Plan *plan, const char *const *names, Buffer *out) {
    PlanJson writing = {{.out = out}, plan, names};
    JsonWriter *json = &writing.json;

    json_begin_object(json, NULL);
    json_put_bool(json, "fits", plan->fits);
    json_put_string(json, "reason", plan->fits ? NULL : plan->reason);
    json_put_bool(json, "estimated", plan->estimated);
    if (plan->is_elastic) json_put_size(json, "missing_bytes", plan->missing_bytes);

    json_begin_array(json, "models");
    for (uint32_t i = 0; i < plan->model_count; i++) write_model(&writing, i);
    json_end_array(json);

    json_begin_array(json, "devices");
    for (uint32_t i = 0; i < plan->device_count; i++) write_device(&writing, &plan->devices[i]);
    json_end_array(json);

    json_begin_array(json, "remedies");
    for (uint32_t i = 0; i < plan->remedy_count; i++) write_remedy(&writing, &plan->remedies[i]);
    json_end_array(json);

    json_end_object(json);
}
