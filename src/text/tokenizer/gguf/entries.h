/* entries.h: where the tokenizer's entries lie in a GGUF file. */
#ifndef SNUG_TEXT_TOKENIZER_GGUF_ENTRIES_H
#define SNUG_TEXT_TOKENIZER_GGUF_ENTRIES_H

#include "base/gguf_reader.h"
#include "text/tokenizer/vocab.h"

typedef enum EntryName {
    ENTRY_MODEL,
    ENTRY_PRE,
    ENTRY_TOKENS,
    ENTRY_TOKEN_TYPES,
    ENTRY_SCORES,
    ENTRY_MERGES,
    ENTRY_BOS,
    ENTRY_EOS,
    ENTRY_UNKNOWN,
    ENTRY_PADDING,
    ENTRY_ADDS_BOS,
    ENTRY_ADDS_EOS,
    ENTRY_ADDS_SPACE,
    ENTRY_TEMPLATE,
    ENTRY_TOOLS_TEMPLATE,
    ENTRY_COUNT,
} EntryName;

typedef struct Entries {
    GgufReader reader;
    GgufEntry found[ENTRY_COUNT]; /* The count is 0 for those that the file lacks. */
} Entries;

/* Checks the type of each. Close the reader if it succeeds. */
bool entries_open(Entries *entries, const char *path, Arena *workspace, Error *err);

/* Moves the reader to the first of an entry's values, and gives their number. */
uint64_t entries_seek(Entries *entries, EntryName name);

/* Empty if it is missing. It lasts until the reader moves. */
Text entries_string(Entries *entries, EntryName name);

bool entries_flag(Entries *entries, EntryName name, bool fallback);

/* NO_TOKEN if it is missing, or is not in the vocabulary. */
uint32_t entries_id(Entries *entries, EntryName name);

#endif
