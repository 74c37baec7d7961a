#include "text/tokenizer/decoder.h"

#include <ctype.h>
#include <stdlib.h>

#include "text/tokenizer/byte_level.h"
#include "text/tokenizer/settings.h"

/* The parts of a decoder must come in this order, each at most once. */
typedef enum Stage {
    STAGE_START,
    STAGE_REPLACED,
    STAGE_BYTES_READ,
    STAGE_FUSED,
    STAGE_STRIPPED,
} Stage;

typedef struct Reader {
    Decoder *decoder;
    Arena *memory;
    Stage stage;
} Reader;

static bool read_replace(Reader *reader, const json_t *part, Error *err) {
    Decoder *decoder = reader->decoder;
    const json_t *pattern = json_member(part, "pattern");
    if (json_member(pattern, "Regex")) return settings_refuse("Replace with a", "Regex", err);

    if (!settings_keep_text(pattern, "String", reader->memory, &decoder->replaced, err) ||
        !settings_keep_text(part, "content", reader->memory, &decoder->replacement, err))
        return false;

    return decoder->replaced.length > 0 || settings_refuse("Replace of", "", err);
}

static bool read_metaspace(Reader *reader, const json_t *part, Error *err) {
    Metaspace metaspace;
    if (!settings_read_metaspace(part, reader->memory, &metaspace, err)) return false;

    reader->decoder->replaced = metaspace.replacement;
    reader->decoder->replacement = text_of(" ");
    reader->decoder->strips_first_space = metaspace.scheme != PREPEND_NEVER;
    return true;
}

static bool read_strip(Decoder *decoder, const json_t *part, Error *err) {
    uint32_t start = 0;
    uint32_t stop = 0;
    if (!json_read_u32(part, "start", 0, UINT32_MAX, &start, err) ||
        !json_read_u32(part, "stop", 0, UINT32_MAX, &stop, err))
        return false;

    bool strips_spaces = text_is(json_text(json_member(part, "content")), " ");
    if (!strips_spaces || stop > 0 || start > (decoder->strips_first_space ? 0 : 1))
        return settings_refuse("beyond one leading space,", "Strip", err);

    if (start == 1) decoder->strips_first_space = true;
    return true;
}

/* Moves on to `next`, from a stage between `earliest` and `latest`. */
static bool enter(Reader *reader, const char *type, Stage earliest, Stage latest, Stage next,
                  Error *err) {
    if (reader->stage < earliest || reader->stage > latest)
        return settings_refuse("at this place in a Sequence,", type, err);

    reader->stage = next;
    return true;
}

static bool read_part(void *context, const char *type, const json_t *part, Error *err) {
    Reader *reader = context;

    if (strcmp(type, "ByteLevel") == 0) {
        reader->decoder->byte_level = true;
        return enter(reader, type, STAGE_START, STAGE_START, STAGE_FUSED, err);
    }
    if (strcmp(type, "ByteFallback") == 0) {
        reader->decoder->byte_fallback = true;
        return enter(reader, type, STAGE_START, STAGE_REPLACED, STAGE_BYTES_READ, err);
    }
    if (strcmp(type, "Replace") == 0)
        return enter(reader, type, STAGE_START, STAGE_START, STAGE_REPLACED, err) &&
               read_replace(reader, part, err);
    if (strcmp(type, "Metaspace") == 0)
        return enter(reader, type, STAGE_START, STAGE_START, STAGE_REPLACED, err) &&
               read_metaspace(reader, part, err);
    if (strcmp(type, "Fuse") == 0)
        return enter(reader, type, STAGE_START, STAGE_FUSED, STAGE_FUSED, err);
    if (strcmp(type, "Strip") == 0)
        return enter(reader, type, STAGE_FUSED, STAGE_FUSED, STAGE_STRIPPED, err) &&
               read_strip(reader->decoder, part, err);

    return settings_refuse("the type", type, err);
}

bool decoder_read(Decoder *decoder, const json_t *section, Arena *memory, Error *err) {
    /* Without a decoder, tokenizers puts spaces between tokens. */
    if (!section) return settings_refuse("the value", "null", err);

    Reader reader = {.decoder = decoder, .memory = memory};
    return settings_each_part(section, "decoders", read_part, &reader, err);
}

static void add_replaced(const Decoder *decoder, Text spelling, Buffer *out) {
    while (spelling.length > 0) {
        bool found = decoder->replaced.length > 0 && text_starts_with(spelling, decoder->replaced);

        buffer_add(out, found ? decoder->replacement : (Text){spelling.data, 1});
        spelling = text_after(spelling, found ? decoder->replaced.length : 1);
    }
}

/* Such as "<0x0A>". */
static bool is_byte_token(Text token) {
    return token.length == strlen("<0xFF>") && text_starts_with(token, text_of("<0x")) &&
           isxdigit((uint8_t)token.data[3]) && isxdigit((uint8_t)token.data[4]) &&
           token.data[5] == '>';
}

bool decoder_set_bytes(const Decoder *decoder, Vocab *vocab, uint32_t id, Text spelling,
                       Error *err) {
    char storage[TOKEN_BYTES_MAX + 1];
    Buffer bytes = buffer_over(storage, sizeof storage);

    if (decoder->byte_level) {
        byte_level_decode(spelling, &bytes);
    } else {
        add_replaced(decoder, spelling, &bytes);
    }

    if (bytes.overflowed) return vocab_token_too_long(id, err);

    if (decoder->byte_fallback && is_byte_token(buffer_text(&bytes))) {
        char byte = (char)strtoul(bytes.data + strlen("<0x"), NULL, 16);
        return vocab_set_bytes(vocab, id, (Text){&byte, 1}, err);
    }
    return vocab_set_bytes(vocab, id, buffer_text(&bytes), err);
}
