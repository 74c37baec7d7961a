/* token_name.h: how a single token is spelled in an answer. */
#ifndef SNUG_SERVER_TOKEN_NAME_H
#define SNUG_SERVER_TOKEN_NAME_H

#include "text/tokenizer.h"

typedef struct TokenName {
    char storage[4 * TOKEN_BYTES_MAX + 16];
} TokenName;

/* Its text; "bytes:\xe9\x9c" when that is not whole characters; "token_id:7" when it has none, as
 * every token does with a NULL tokenizer. Lasts as long as `name`. */
Text token_name(const Tokenizer *tokenizer, uint32_t token, TokenName *name);

#endif
