#include "server/anthropic/anthropic.h"

#include <time.h>

static const char *error_type(HttpStatus status) {
    switch (status) {
    case HTTP_UNAUTHORIZED: return "authentication_error";
    case HTTP_FORBIDDEN: return "permission_error";
    case HTTP_NOT_FOUND: return "not_found_error";
    case HTTP_CONTENT_TOO_LARGE: return "request_too_large";
    case HTTP_TOO_MANY_REQUESTS: return "rate_limit_error";
    case HTTP_SERVICE_UNAVAILABLE: return "overloaded_error";
    default: return "invalid_request_error";
    }
}

void anthropic_put_error(JsonWriter *json, const Refusal *refusal) {
    json_begin_object(json, "error");
    json_put_string(json, "type", error_type(refusal->status));
    json_put_string(json, "message", refusal->error.message);
    json_end_object(json);
}

static void write_error(JsonWriter *json, const Refusal *refusal) {
    json_begin_object(json, NULL);
    json_put_string(json, "type", "error");
    anthropic_put_error(json, refusal);
    json_end_object(json);
}

static void write_model(JsonWriter *json, const ServedModel *model, int64_t created) {
    struct tm parts;
    char date[32];
    CHECK(gmtime_r(&(time_t){created}, &parts));
    CHECK(strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%SZ", &parts) > 0);

    json_begin_object(json, NULL);
    json_put_string(json, "type", "model");
    json_put_string(json, "id", model->name);
    json_put_string(json, "display_name", model->name);
    json_put_string(json, "created_at", date);
    json_put_string(json, "lifecycle", "active");
    json_put_int(json, "max_input_tokens", model->max_model_len);
    json_end_object(json);
}

static void describe_list(JsonWriter *json, const ServedModel *first, const ServedModel *last) {
    json_put_bool(json, "has_more", false);
    json_put_string(json, "first_id", first->name);
    json_put_string(json, "last_id", last->name);
}

const Dialect anthropic_dialect = {write_error, write_model, describe_list};
