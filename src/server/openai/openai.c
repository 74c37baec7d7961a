#include "server/openai/openai.h"

static const char *error_type(HttpStatus status) {
    switch (status) {
    case HTTP_UNAUTHORIZED: return "authentication_error";
    case HTTP_NOT_FOUND: return "not_found_error";
    case HTTP_TOO_MANY_REQUESTS: return "rate_limit_error";
    case HTTP_SERVICE_UNAVAILABLE: return "server_error";
    default: return "invalid_request_error";
    }
}

void openai_write_error(JsonWriter *json, const Refusal *refusal) {
    json_begin_object(json, NULL);
    json_begin_object(json, "error");
    json_put_string(json, "message", refusal->error.message);
    json_put_string(json, "type", error_type(refusal->status));
    json_put_null(json, "param");
    json_put_string(json, "code", refusal->code);
    json_end_object(json);
    json_end_object(json);
}

void openai_write_model(JsonWriter *json, const ServedModel *model, int64_t created) {
    json_begin_object(json, NULL);
    json_put_string(json, "id", model->name);
    json_put_string(json, "object", "model");
    json_put_int(json, "created", created);
    json_put_string(json, "owned_by", "snug");
    json_put_int(json, "max_model_len", model->max_model_len);
    json_end_object(json);
}

void openai_write_models(JsonWriter *json, const Catalog *catalog, OfferSet allowed,
                         int64_t created) {
    json_begin_object(json, NULL);
    json_put_string(json, "object", "list");
    json_begin_array(json, "data");

    for (uint32_t i = 0; i < catalog->count; i++)
        if (offer_set_has(allowed, i)) openai_write_model(json, catalog->offers[i].model, created);

    json_end_array(json);
    json_end_object(json);
}
