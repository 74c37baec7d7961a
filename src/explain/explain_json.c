#include "base/json_writer.h"
#include "explain/corrected.h"
#include "explain/equivalent.h"

static void put_word(void *writer, const char *word) {
    json_put_string(writer, NULL, word);
}

static void put_range(JsonWriter *writer, const char *key, const Range *range) {
    if (!range) {
        json_put_null(writer, key);
        return;
    }

    json_begin_object(writer, key);
    json_put_size(writer, "low", (size_t)range->low);
    json_put_size(writer, "expected", (size_t)range->expected);
    json_put_size(writer, "high", (size_t)range->high);
    json_end_object(writer);
}

static void put_figures(JsonWriter *writer, const Service *service) {
    const Replay *replay = &service->replay;
    bool has_pool = service->is_replayed && service_has_rules(service);

    if (service->stock) {
        Rank rank = service_rank(service, &service->setup);
        json_put_size(writer, "weights_bytes_per_device", (size_t)rank_weights(&rank).expected);
        json_put_size(writer, "kv_bytes_per_token_per_device", (size_t)rank.token_bytes);
    } else {
        json_put_null(writer, "weights_bytes_per_device");
        json_put_null(writer, "kv_bytes_per_token_per_device");
    }

    put_range(writer, "kv_tokens", has_pool ? &replay->pool_tokens : NULL);
    put_range(writer, "kv_bytes_per_device", has_pool ? &replay->pool_bytes : NULL);
}

static void put_notes(JsonWriter *writer, const Service *service) {
    static const char *const keys[NOTE_KIND_COUNT] = {
        [NOTE_SHOWN] = "shown",   [NOTE_LIKELY] = "likely",   [NOTE_NO_HELP] = "cannot_help",
        [NOTE_ADVICE] = "advice", [NOTE_CAVEAT] = "warnings",
    };
    LaunchWords warnings = service->launch->warnings;

    for (NoteKind kind = 0; kind < NOTE_KIND_COUNT; kind++) {
        json_begin_array(writer, keys[kind]);
        for (const Note *note = service->notes; note < service->notes + service->note_count; note++)
            if (note->kind == kind) put_word(writer, note->text);

        for (size_t i = 0; kind == NOTE_CAVEAT && i < warnings.count; i++)
            put_word(writer, warnings.items[i]);
        json_end_array(writer);
    }
}

static void put_service(JsonWriter *writer, const Service *service) {
    json_begin_object(writer, NULL);
    json_put_string(writer, "name", service->launch->name);
    json_put_string(writer, "engine", launch_engine_name(service->launch->engine));
    json_put_string(writer, "engine_version", service->version);
    json_put_string(writer, "model", service->model);
    json_put_string(writer, "verdict", verdict_name(service->verdict));
    json_put_string(writer, "stage", launch_stage_name(service->stage));
    json_put_string(writer, "reason", service->reason);
    put_figures(writer, service);

    if (service->fix.exists) {
        json_begin_array(writer, "fix");
        corrected_write(service, (WordSink){put_word, writer});
        json_end_array(writer);
    } else {
        json_put_null(writer, "fix");
    }

    json_begin_array(writer, "missing");
    for (size_t i = 0; i < service->missing_count; i++) put_word(writer, service->missing[i]);
    json_end_array(writer);

    put_notes(writer, service);
    json_end_object(writer);
}

void explanation_write_json(const Explanation *explanation, Buffer *out) {
    JsonWriter writer = {.out = out};
    json_begin_object(&writer, NULL);

    json_begin_array(&writer, "services");
    for (size_t i = 0; i < explanation->count; i++) put_service(&writer, &explanation->services[i]);
    json_end_array(&writer);

    json_begin_array(&writer, "start_order");
    for (size_t i = 0; i < explanation->order.count; i++)
        put_word(&writer, explanation->order.members[i]->launch->name);
    json_end_array(&writer);

    if (explanation->equivalent.model_count > 0 && explanation->equivalent.fits) {
        json_begin_array(&writer, "snug");
        equivalent_write(&explanation->equivalent, (WordSink){put_word, &writer});
        json_end_array(&writer);
    } else {
        json_put_null(&writer, "snug");
    }
    json_end_object(&writer);
}
