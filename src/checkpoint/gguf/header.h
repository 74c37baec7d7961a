/* header.h: the head of one GGUF file, as bytes in memory.
 * Messages leave the file's name to the caller. */
#ifndef SNUG_CHECKPOINT_GGUF_HEADER_H
#define SNUG_CHECKPOINT_GGUF_HEADER_H

#include "base/gguf_reader.h"
#include "checkpoint/source.h"
#include "checkpoint/tensor_table.h"

/* Added to the metadata: the ids of the tokens that end a turn by their spelling. */
#define GGUF_ENDING_TOKENS "snug.ending_tokens"

/* How much of a file to read for its head, as far as its `start` tells. */
size_t gguf_measure(const FileHead *start);

/* Of the head alone, and of the file's index. */
uint64_t gguf_head_hash(const FileHead *head);

/* Adds the file's tensors to `table`, under GGUF's names and with their outermost size first.
 * The object `metadata` gains the numbers, short strings and short lists of flags. Any other list
 * is there as {"count": its length}. With no `table`, the tensors are only checked. */
bool gguf_parse(const FileHead *head, json_t *metadata, TensorTable *table, Error *err);

#endif
