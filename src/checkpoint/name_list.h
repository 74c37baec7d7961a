/* name_list.h: a growing list of strings on the heap. They never move once added. */
#ifndef SNUG_CHECKPOINT_NAME_LIST_H
#define SNUG_CHECKPOINT_NAME_LIST_H

#include "base/size.h"

/* Zero it to begin. */
typedef struct NameList {
    const char **names;
    size_t count;
    size_t capacity;
} NameList;

/* Adds a copy. */
bool name_list_add(NameList *list, const char *name, Error *err);

bool name_list_has(const NameList *list, const char *name);
void name_list_sort(NameList *list);
size_t name_list_heap_bytes(const NameList *list);
void name_list_free(NameList *list);

#endif
