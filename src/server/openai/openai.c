#include "server/openai/openai.h"

static const char *error_type(HttpStatus status) {
    switch (status) {
    case HTTP_UNAUTHORIZED: return "authentication_error";
    case HTTP_FORBIDDEN: return "permission_error";
    case HTTP_NOT_FOUND: return "not_found_error";
    case HTTP_TOO_MANY_REQUESTS: return "rate_limit_error";
    case HTTP_SERVICE_UNAVAILABLE: return "server_error";
    default: return "invalid_request_error";
    }
}

void openai_put_error(JsonWriter *json, const Refusal *refusal) {
    json_begin_object(json, "error");
    json_put_string(json, "message", refusal->error.message);
    json_put_string(json, "type", error_type(refusal->status));
    json_put_null(json, "param");
    json_put_string(json, "code", refusal->code);
    json_end_object(json);
}

static void write_error(JsonWriter *json, const Refusal *refusal) {
    json_begin_object(json, NULL);
    openai_put_error(json, refusal);
    json_end_object(json);
}

static void write_model(JsonWriter *json, const ServedModel *model, int64_t created) {
    json_begin_object(json, NULL);
    json_put_string(json, "id", model->name);
    json_put_string(json, "object", "model");
    json_put_int(json, "created", created);
    json_put_string(json, "owned_by", "snug");
    json_put_int(json, "max_model_len", model->max_model_len);
    json_end_object(json);
}

static void describe_list(JsonWriter *json, const ServedModel *first, const ServedModel *last) {
    (void)first;
    (void)last;
    json_put_string(json, "object", "list");
}

const Dialect openai_dialect = {write_error, write_model, describe_list};
