/* Text goes through the stages depth first, so only the piece at hand is ever copied. */
#include "base/utf8.h"
#include "text/tokenizer/internal.h"
#include "text/tokenizer/rewrite.h"
#include "text/tokenizer/split.h"

typedef struct Encoder {
    const Tokenizer *tokenizer;
    Matcher matcher;
    Room room;
} Encoder;

static bool pre_tokenize(Encoder *encoder, size_t step, Piece piece, Error *err);

static bool split_piece(Encoder *encoder, size_t step, Piece piece, Error *err) {
    Split split = {.step = &encoder->tokenizer->pre_tokenizer.items[step]};
    if (!search_start(&split.search, &split.step->pattern, &encoder->matcher, piece.text,
                      &encoder->room, err))
        return false;

    size_t start;
    size_t end;
    while (split_next(&split, &start, &end)) {
        if (!pre_tokenize(encoder, step + 1, piece_slice(piece, start, end), err)) return false;
    }
    return search_check(&split.search, err);
}

/* From `step` on, and then BPE. */
static bool pre_tokenize(Encoder *encoder, size_t step, Piece piece, Error *err) {
    if (piece.text.length == 0) return true;

    const Tokenizer *tokenizer = encoder->tokenizer;
    const Steps *steps = &tokenizer->pre_tokenizer;
    Room *room = &encoder->room;
    char *top = room->top;

    if (!rewrite_piece(steps, &step, &piece, &encoder->matcher, room, err)) return false;

    bool done = step < steps->count
                    ? split_piece(encoder, step, piece, err)
                    : bpe_encode(&tokenizer->bpe, &tokenizer->vocab, piece.text, room, err);
    room->top = top;
    return done;
}

typedef bool (*Stage)(Encoder *encoder, Piece piece, Error *err);

/* Adds the set's tokens, and hands the text between them to `next`. */
static bool split_at_added(Encoder *encoder, const AddedSet *set, Piece piece, Stage next,
                           Error *err) {
    AddedSearch search = {.set = set, .vocab = &encoder->tokenizer->vocab, .text = piece.text};

    for (;;) {
        AddedMatch match = added_search_next(&search);

        if (!next(encoder, piece_slice(piece, match.text_start, match.text_end), err)) return false;
        if (match.id == NO_TOKEN) return true;
        if (!room_add_id(&encoder->room, match.id, err)) return false;
    }
}

static bool encode_normalized(Encoder *encoder, Piece piece, Error *err) {
    return pre_tokenize(encoder, 0, piece, err);
}

static bool encode_raw(Encoder *encoder, Piece piece, Error *err) {
    const Tokenizer *tokenizer = encoder->tokenizer;
    Room *room = &encoder->room;
    char *top = room->top;
    size_t step = 0;

    bool done =
        rewrite_piece(&tokenizer->normalizer, &step, &piece, &encoder->matcher, room, err) &&
        split_at_added(encoder, &tokenizer->normalized_added, piece, encode_normalized, err);
    room->top = top;
    return done;
}

static bool add_affix(Room *room, const Affix *affix, Error *err) {
    for (size_t i = 0; i < affix->count; i++) {
        if (!room_add_id(room, affix->ids[i], err)) return false;
    }
    return true;
}

static bool check_ids(const Tokenizer *tokenizer, const Room *room, Error *err) {
    if (room->id_count > UINT32_MAX) return room_is_full(err);

    for (size_t i = 0; i < room->id_count; i++) {
        uint32_t id = room->ids[i];
        if (id < tokenizer->vocab_size) continue;

        Text token = tokenizer_bytes(tokenizer, id);
        return fail_as(err, ERROR_USAGE,
                       "the text needs token %u ('%.*s'), but the model's vocab_size is %u; leave "
                       "it out, or use the tokenizer that belongs to the model",
                       id, (int)min_size(token.length, 100), token.data, tokenizer->vocab_size);
    }
    return true;
}

bool tokenizer_encode(const Tokenizer *tokenizer, Text text, bool add_special, Arena *workspace,
                      Tokens *tokens, Error *err) {
    if (!utf8_is_valid(text))
        return fail_as(err, ERROR_USAGE, "the text is not valid UTF-8; convert it first");

    Encoder encoder = {.tokenizer = tokenizer, .room = room_over(workspace)};
    matcher_start(&encoder.matcher, tokenizer->matcher_memory);

    Room *room = &encoder.room;
    const PostProcessor *around = &tokenizer->post_processor;
    Piece whole = {text.length > 0 ? text : text_of(""), .at_start = true};

    if (add_special && !add_affix(room, &around->before, err)) return false;
    if (!split_at_added(&encoder, &tokenizer->raw_added, whole, encode_raw, err)) return false;
    if (add_special && !add_affix(room, &around->after, err)) return false;
    if (!check_ids(tokenizer, room, err)) return false;

    workspace->used += room->id_count * sizeof(uint32_t);
    *tokens = (Tokens){room->ids, (uint32_t)room->id_count};
    return true;
}
