#include "checkpoint/tensor_table.h"

#include <stdlib.h>

static bool resize(TensorTable *table, size_t capacity, Error *err) {
    StoredTensor *tensors = realloc(table->tensors, capacity * sizeof *tensors);
    if (!tensors) return fail_as(err, ERROR_NO_ROOM, "no memory is left to list the tensors");

    table->tensors = tensors;
    table->capacity = capacity;
    return true;
}

bool tensor_table_add(TensorTable *table, const StoredTensor *tensor, Error *err) {
    if (table->count == table->capacity && !resize(table, max_size(256, 2 * table->count), err))
        return false;
    if (!name_list_add(&table->names, tensor->name, err)) return false;

    StoredTensor *copy = &table->tensors[table->count];
    *copy = *tensor;
    copy->name = table->names.names[table->count];

    table->count++;
    table->data_bytes = add_sat(table->data_bytes, tensor->bytes);
    return true;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const StoredTensor *)a)->name, ((const StoredTensor *)b)->name);
}

static bool refuse_duplicate(const TensorTable *table, const StoredTensor *a, const StoredTensor *b,
                             Error *err) {
    const char *first = table->files.names[min_u32(a->file, b->file)];
    const char *second = table->files.names[max_u32(a->file, b->file)];

    if (first == second)
        return fail(err, "%s lists the tensor '%s' twice; download or export it again", first,
                    a->name);
    return fail(err, "the tensor '%s' is in both %s and %s; keep the files of one checkpoint only",
                a->name, first, second);
}

bool tensor_table_finish(TensorTable *table, Error *err) {
    if (table->count == 0) return true;
    if (!resize(table, table->count, err)) return false;

    StoredTensor *tensors = table->tensors;
    qsort(tensors, table->count, sizeof *tensors, compare_names);

    for (size_t i = 1; i < table->count; i++)
        if (compare_names(&tensors[i - 1], &tensors[i]) == 0)
            return refuse_duplicate(table, &tensors[i - 1], &tensors[i], err);
    return true;
}

const StoredTensor *tensor_table_find(const TensorTable *table, const char *name) {
    if (table->count == 0) return NULL;

    StoredTensor key = {.name = name};
    return bsearch(&key, table->tensors, table->count, sizeof key, compare_names);
}

bool tensor_table_holds(const TensorTable *table, const StoredTensor *tensor) {
    const StoredTensor *own = tensor_table_find(table, tensor->name);

    return own && own->file == tensor->file && own->offset == tensor->offset &&
           strcmp(own->dtype_name, tensor->dtype_name) == 0 && own->rank == tensor->rank &&
           memcmp(own->shape, tensor->shape, sizeof own->shape) == 0;
}

size_t tensor_table_heap_bytes(const TensorTable *table) {
    return table->capacity * sizeof(StoredTensor) + name_list_heap_bytes(&table->names) +
           name_list_heap_bytes(&table->files);
}

void tensor_table_free(TensorTable *table) {
    name_list_free(&table->files);
    name_list_free(&table->names);
    free(table->tensors);
    *table = (TensorTable){0};
}
