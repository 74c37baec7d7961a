#include <stdlib.h>

#include "checkpoint/source.h"

static bool read_heads(Source *source, const char *const *names, size_t count,
                       const HeadReader *reader, Error *err) {
    for (size_t i = 0; i < count; i++)
        if (!source_read_local(source, names[i], i, reader, err)) return false;
    return true;
}

static void close_source(Source *source) {
    free(source);
}

static const SourceOps folder_ops = {
    .read_heads = read_heads,
    .list = source_list_local,
    .close = close_source,
};

Source *folder_source_open(const char *folder, Error *err) {
    Path path;
    if (!path_format(&path, err, "%s", folder)) return NULL;

    for (size_t end = strlen(path.text); end > 1 && path.text[end - 1] == '/'; end--)
        path.text[end - 1] = '\0';

    Source *source = malloc(sizeof *source);
    if (!source) {
        error_set(err, ERROR_NO_ROOM, "no memory is left to open %s", folder);
        return NULL;
    }

    *source = (Source){.ops = &folder_ops, .label = path, .folder = path};
    return source;
}
