/* rewrite.h: runs the steps that turn one piece of text into another. */
#ifndef SNUG_TEXT_TOKENIZER_REWRITE_H
#define SNUG_TEXT_TOKENIZER_REWRITE_H

#include "text/tokenizer/steps.h"

/* Always valid UTF-8. */
typedef struct Piece {
    Text text;
    bool at_start; /* It begins where the whole input does. */
} Piece;

static inline Piece piece_slice(Piece piece, size_t start, size_t end) {
    return (Piece){{piece.text.data + start, end - start}, piece.at_start && start == 0};
}

/* Runs the steps from *next on, and leaves *next at the first split or at the end.
 * Of the texts made on the way, only the last stays in the room. */
bool rewrite_piece(const Steps *steps, size_t *next, Piece *piece, Matcher *matcher, Room *room,
                   Error *err);

#endif
