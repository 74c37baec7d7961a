/* files.h: a model in GGUF files, read as though transformers had saved it. */
#ifndef SNUG_CHECKPOINT_GGUF_FILES_H
#define SNUG_CHECKPOINT_GGUF_FILES_H

#include "checkpoint/model_files.h"

/* model_files_read and model_files_fetch, for GGUF. */
bool gguf_files_read(ModelFiles *files, Source *source, Error *err);
bool gguf_files_fetch(const ModelFiles *files, Source *source, Progress progress, Error *err);

#endif
