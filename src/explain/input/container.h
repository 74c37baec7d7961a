/* container.h: `docker run` and `podman run`, and what an image's name tells. */
#ifndef SNUG_EXPLAIN_INPUT_CONTAINER_H
#define SNUG_EXPLAIN_INPUT_CONTAINER_H

#include "explain/input/reader.h"

typedef struct Container {
    const char *image;
    LaunchWords command; /* The entry point, if one is given, and then the arguments. */
    bool has_entry_point;
    LaunchWords environment;
    LaunchWords gpus;

    /* From "docker" to the image. An entry point has moved to `command`, and `env` runs that. */
    LaunchWords prefix;
} Container;

/* False if the words do not run a container. */
bool container_read(Reader *reader, LaunchWords words, Container *out);

LaunchEngine container_engine(const char *image);

/* The engine's version in the image's tag, or NULL. */
const char *container_version(Reader *reader, const char *image);

/* Adds the ids in "0,1", "device=0,1" or "nvidia.com/gpu=0". "all" has none. */
void container_add_gpus(Reader *reader, LaunchWords *gpus, const char *list);

/* Adds the ids of the GPUs that a container gets when it asks for a number of them. */
void container_add_gpu_count(Reader *reader, LaunchWords *gpus, const char *count);

#endif
