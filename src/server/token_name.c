#include "server/token_name.h"

#include "base/buffer.h"
#include "base/utf8.h"

Text token_name(const Tokenizer *tokenizer, uint32_t token, TokenName *name) {
    Text bytes = tokenizer ? tokenizer_bytes(tokenizer, token) : text_of("");
    if (bytes.length > 0 && utf8_is_valid(bytes)) return bytes;

    Buffer out = buffer_over(name->storage, sizeof name->storage);
    if (bytes.length == 0)
        buffer_format(&out, "token_id:%u", token);
    else
        buffer_add_string(&out, "bytes:");

    for (size_t i = 0; i < bytes.length; i++)
        buffer_format(&out, "\\x%02x", (uint8_t)bytes.data[i]);
    return buffer_text(&out);
}
