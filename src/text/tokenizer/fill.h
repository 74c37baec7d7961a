/* fill.h: the steps of loading that do not depend on the file's format, in their order. */
#ifndef SNUG_TEXT_TOKENIZER_FILL_H
#define SNUG_TEXT_TOKENIZER_FILL_H

#include "text/tokenizer/internal.h"

#define NOT_A_PAIR SIZE_MAX

/* `settings` is a tokenizer.json without its lists. */
bool fill_settings(Tokenizer *tokenizer, const json_t *settings, Error *err);

/* Takes all the memory that is left. */
bool fill_take_tables(Tokenizer *tokenizer, size_t added_count, size_t merge_count, Error *err);

/* `joined` ends in a NUL. `left_length` may be NOT_A_PAIR, which is a fault. */
bool fill_merge(Tokenizer *tokenizer, Text joined, size_t left_length, Error *err);

/* Once the vocabulary has marked them. */
bool fill_added_sets(Tokenizer *tokenizer, Arena *workspace, Error *err);

#endif
