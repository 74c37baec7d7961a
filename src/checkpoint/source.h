/* source.h: where a checkpoint's bytes come from. A source knows files and nothing of formats. */
#ifndef SNUG_CHECKPOINT_SOURCE_H
#define SNUG_CHECKPOINT_SOURCE_H

#include "base/file.h"
#include "base/log.h"
#include "checkpoint/name_list.h"

/* For a file on a server that does not say. */
#define SIZE_UNKNOWN UINT64_MAX

/* The first bytes of a file. */
typedef struct FileHead {
    size_t index; /* Among the names asked for. */
    const char *name;
    bool exists;
    Text bytes; /* At least as many as were measured, or else the whole file. */
    uint64_t size;
} FileHead;

typedef struct HeadReader {
    /* How long the head is, as far as its `start` tells. Asked again as more is read. */
    size_t (*measure)(const FileHead *start);

    /* Called once a file, in any order. The source puts the file's name before a message. */
    bool (*take)(void *context, const FileHead *head, Error *err);
    void *context;
} HeadReader;

typedef struct Source Source;

typedef struct SourceOps {
    bool (*read_heads)(Source *source, const char *const *names, size_t count,
                       const HeadReader *reader, Error *err);

    /* The files at the top level and one folder down, or none where the source cannot tell. */
    bool (*list)(Source *source, NameList *names, Error *err);

    /* Brings files into `folder`: all that are `needed`, and those `wanted` that exist.
     * NULL, like `rest`, where the files are there already. */
    bool (*fetch)(Source *source, const NameList *needed, const NameList *wanted, Progress progress,
                  Error *err);

    /* Gives back what only reading needs. The source takes it again when asked for more. */
    void (*rest)(Source *source);
    void (*close)(Source *source);
} SourceOps;

struct Source {
    const SourceOps *ops;
    Path label; /* The model, for messages. */
    Path folder;
};

Source *folder_source_open(const char *folder, Error *err);

/* Whether a name that came from a file or a server stays below the folder it is joined to. */
bool source_name_is_safe(const char *name);

/* For sources: hands a head to its reader, unless it is a Git LFS pointer. */
bool source_deliver(const Source *source, const HeadReader *reader, const FileHead *head,
                    Error *err);

/* For sources: read_heads of one file, and list, on what is in `folder` now. */
bool source_read_local(const Source *source, const char *name, size_t index,
                       const HeadReader *reader, Error *err);
bool source_list_local(Source *source, NameList *names, Error *err);

#endif
