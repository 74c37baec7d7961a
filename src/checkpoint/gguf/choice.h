/* choice.h: which of a source's GGUF files make up the model that was asked for. */
#ifndef SNUG_CHECKPOINT_GGUF_CHOICE_H
#define SNUG_CHECKPOINT_GGUF_CHOICE_H

#include "checkpoint/source.h"

/* Zero it for the source's only model. */
typedef struct GgufChoice {
    char text[256];
    bool is_file; /* Otherwise a tag, such as "Q4_K_M". */
} GgufChoice;

bool gguf_has_ending(const char *name);

/* Adds the chosen file to `files`, or every part of a split one, in order. */
bool gguf_choose(Source *source, const GgufChoice *choice, NameList *files, Error *err);

#endif
