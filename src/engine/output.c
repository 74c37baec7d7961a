#include "engine/output.h"

#include "base/buffer.h"
#include "engine/request_state.h"

Text text_decoder_push(TextDecoder *decoder, Text bytes, bool is_last) {
    CHECK(bytes.length <= TOKEN_BYTES_MAX);

    char joined[UTF8_BYTES_MAX + TOKEN_BYTES_MAX];
    memcpy(joined, decoder->held, decoder->held_count);
    if (bytes.length > 0) memcpy(joined + decoder->held_count, bytes.data, bytes.length);

    Text rest = {joined, decoder->held_count + bytes.length};
    Buffer out = buffer_over(decoder->text, sizeof decoder->text);

    while (rest.length > 0) {
        Utf8Char next = utf8_decode(rest);
        if (next.status == UTF8_UNFINISHED && !is_last) break;

        bool valid = next.status == UTF8_VALID;
        buffer_add(&out, valid ? (Text){rest.data, next.length} : text_of(UTF8_REPLACEMENT));
        rest = text_after(rest, next.length);
    }

    memcpy(decoder->held, rest.data, rest.length);
    decoder->held_count = (uint32_t)rest.length;
    return buffer_text(&out);
}

void output_open(OutputReader *reader, const Request *request, const Tokenizer *tokenizer,
                 bool echo) {
    *reader = (OutputReader){
        .request = request,
        .tokenizer = tokenizer,
        .position = echo ? 0 : request->spec.prompt.count,
        .at_text_start = true,
    };
}

OutputStatus output_next(OutputReader *reader, OutputEvent *event) {
    const Request *request = reader->request;
    RequestProgress progress = request_progress(request);
    bool finished = progress.finish != FINISH_NONE;

    uint32_t prompt_count = request->spec.prompt.count;
    uint32_t end = prompt_count + progress.generated;
    bool prompt_is_scored =
        progress.generated > 0 || (finished && progress.finish != FINISH_CANCELLED);
    if (reader->position == end || !prompt_is_scored) return finished ? OUTPUT_END : OUTPUT_WAIT;

    uint32_t token = request->tokens[reader->position];
    bool at_text_start =
        reader->position == prompt_count ? request->spec.starts_text : reader->at_text_start;
    Text bytes = request_token_text(request, reader->tokenizer, reader->position, &at_text_start);

    if (reader->position >= prompt_count) {
        size_t settled = progress.text_bytes - reader->text_bytes;
        if (bytes.length > settled && !finished) return OUTPUT_WAIT;

        bytes.length = min_size(bytes.length, settled);
        reader->text_bytes += bytes.length;
    }

    bool is_last = finished && reader->position + 1 == end;
    *event =
        (OutputEvent){reader->position, token, text_decoder_push(&reader->decoder, bytes, is_last)};
    reader->at_text_start = at_text_start;
    reader->position++;
    return OUTPUT_TOKEN;
}
