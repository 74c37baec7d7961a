#include "cluster/elastic/link/pieces.h"

Piece outgoing_piece(const Outgoing *outgoing) {
    Text rest = text_after(outgoing->whole, outgoing->sent_bytes);
    return (Piece){outgoing->whole.length, {rest.data, min_size(rest.length, PIECE_BYTES_MAX)}};
}

bool outgoing_advance(Outgoing *outgoing) {
    outgoing->sent_bytes += outgoing_piece(outgoing).bytes.length;
    if (outgoing->sent_bytes < outgoing->whole.length) return false;

    *outgoing = (Outgoing){0};
    return true;
}

bool incoming_add(Incoming *incoming, Piece piece, char *storage, size_t capacity, Text *whole,
                  Error *err) {
    *whole = (Text){0};
    if (incoming->received_bytes == 0) incoming->whole_bytes = piece.whole_bytes;

    if (piece.whole_bytes > capacity)
        return fail(err, "a message of %s is over the %s that were agreed",
                    size_text(piece.whole_bytes).text, size_text(capacity).text);

    size_t due = min_size(incoming->whole_bytes - incoming->received_bytes, PIECE_BYTES_MAX);
    if (piece.whole_bytes != incoming->whole_bytes || piece.bytes.length != due)
        return fail(err, "a piece does not continue its message");

    memcpy(storage + incoming->received_bytes, piece.bytes.data, due);
    incoming->received_bytes += due;
    if (incoming->received_bytes < incoming->whole_bytes) return true;

    *whole = (Text){storage, incoming->whole_bytes};
    *incoming = (Incoming){0};
    return true;
}
