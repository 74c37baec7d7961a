/* outline.h: a first pass over a tokenizer.json, which parses the settings and only notes where
 * the long lists are. They can then be read in the order that loading needs. */
#ifndef SNUG_TEXT_TOKENIZER_OUTLINE_H
#define SNUG_TEXT_TOKENIZER_OUTLINE_H

#include "base/json.h"
#include "text/tokenizer/json_stream.h"

typedef struct LongList {
    uint64_t offset;
    size_t count; /* 0 when the file has no such list. */
} LongList;

typedef struct Outline {
    json_t *settings; /* The whole file, with null for each long list. */
    LongList added_tokens;
    LongList vocab;
    LongList merges;
} Outline;

/* `draft` is scratch for the settings' text, and their tree goes to `workspace`. */
bool outline_read(Outline *outline, JsonStream *stream, Buffer *draft, Arena *workspace,
                  Error *err);

/* Parses the stream's next value in the same way. */
json_t *outline_read_value(JsonStream *stream, Buffer *draft, Arena *workspace, Error *err);

#endif
