#include "checkpoint/name_list.h"

#include <stdlib.h>
#include <string.h>

/* What malloc adds to a block, and the multiple it rounds to. */
#define BLOCK_HEADER_BYTES 8
#define BLOCK_ALIGN 16
#define BLOCK_BYTES_MIN 32

static bool grow(NameList *list) {
    size_t capacity = max_size(16, 2 * list->capacity);
    const char **names = realloc(list->names, capacity * sizeof *names);
    if (!names) return false;

    list->names = names;
    list->capacity = capacity;
    return true;
}

bool name_list_add(NameList *list, const char *name, Error *err) {
    char *copy = list->count < list->capacity || grow(list) ? strdup(name) : NULL;
    if (!copy) return fail_as(err, ERROR_NO_ROOM, "no memory is left to list the checkpoint");

    list->names[list->count++] = copy;
    return true;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool name_list_has(const NameList *list, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->names[i], name) == 0) return true;
    return false;
}

void name_list_sort(NameList *list) {
    if (list->count > 0) qsort(list->names, list->count, sizeof *list->names, compare_names);
}

size_t name_list_heap_bytes(const NameList *list) {
    size_t bytes = list->capacity * sizeof *list->names;

    for (size_t i = 0; i < list->count; i++) {
        size_t block = round_up(BLOCK_HEADER_BYTES + strlen(list->names[i]) + 1, BLOCK_ALIGN);
        bytes += max_size(block, BLOCK_BYTES_MIN);
    }
    return bytes;
}

void name_list_free(NameList *list) {
    for (size_t i = 0; i < list->count; i++) free((void *)list->names[i]);
    free(list->names);
    *list = (NameList){0};
}
