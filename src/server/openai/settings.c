#include "server/openai/settings.h"

static bool read_options(const json_t *body, AnswerOptions *options, Error *err) {
    json_t *stream_options;

    return chat_read_object(body, "stream_options", &stream_options, err) &&
           json_read_bool(stream_options, "include_usage", &options->streams_usage, err) &&
           json_read_bool(stream_options, "continuous_usage_stats", &options->counts_each_chunk,
                          err) &&
           json_read_bool(body, "return_token_ids", &options->token_ids, err) &&
           json_read_bool(body, "return_tokens_as_token_ids", &options->names_by_id, err);
}

bool settings_read(const Call *call, Generation *generation, AnswerOptions *options, Error *err) {
    const char *newer = "max_completion_tokens";
    GenerationNames names = {json_member(call->body, newer) ? newer : "max_tokens", "stop"};
    generation->may_be_empty = options->echo;

    if (!generation_read(call, names, generation, err) ||
        !json_read_u32(call->body, "n", 1, CHOICES_MAX, &generation->samples, err))
        return false;

    options->model = call->model;
    options->samples = generation->samples;
    options->streams = generation->streams;
    return read_options(call->body, options, err);
}
