/* weights_stored.h: finding a matrix or a vector in a checkpoint, and telling its format. */
#ifndef SNUG_MODEL_WEIGHTS_STORED_H
#define SNUG_MODEL_WEIGHTS_STORED_H

#include "model/weights.h"

typedef struct Name {
    char text[TENSOR_NAME_MAX];
} Name;

Name name_join(const char *first, const char *second);

/* The tensors that are read for one matrix or vector. All NULL in an estimate. */
typedef struct StoredParts {
    const StoredTensor *values;
    const StoredTensor *group_scales; /* FP4's bytes. */
    const StoredTensor *scales;       /* One float, or one for each row or block. */
} StoredParts;

typedef struct StoredMatrix {
    MatrixSpec spec;
    bool scale_divides;
    StoredParts parts;
    uint64_t bytes;
} StoredMatrix;

/* These check names, types and shapes. The caller gives the rows and columns in `matrix->spec`. */
bool stored_find_linear(const Weights *weights, const char *module, StoredMatrix *matrix,
                        Error *err);
bool stored_find_stack(const Weights *weights, const char *name, StackSpec stack,
                       StoredMatrix *matrix, Error *err);

/* `count` floats in any shape. NULL on a fault. */
const StoredTensor *stored_find_vector(const Weights *weights, const char *name, uint64_t count,
                                       Error *err);

uint64_t stored_element_count(const StoredTensor *stored);

typedef enum SourceKind {
    SOURCE_ROWS,
    SOURCE_COLUMNS, /* A transposed matrix. */
    SOURCE_VECTOR,
    SOURCE_VECTOR_PLUS_ONE,
    SOURCE_VECTOR_INTERLEAVED,
} SourceKind;

/* What the layout leaves for the loader. */
struct WeightSource {
    WeightSource *next;
    SourceKind kind;
    StoredParts parts;
    bool scale_divides;
    uint32_t index; /* In a stack. */

    /* What is stored, and the slices of it that are read. A vector's elements count as rows. */
    uint32_t row_count;
    uint32_t column_count;
    Slice rows;
    Slice columns;

    Tensor target;
    uint32_t first; /* The row of the target that they begin at. */
};

#endif
