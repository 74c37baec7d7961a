/* stock.h: a model's weights, sorted by how vLLM and SGLang divide them between ranks. */
#ifndef SNUG_EXPLAIN_RULES_STOCK_H
#define SNUG_EXPLAIN_RULES_STOCK_H

#include "plan/subject.h"

typedef enum Division {
    DIVISION_EVEN,
    DIVISION_KV_HEADS, /* Ranks beyond the number of KV heads hold copies. */
    DIVISION_NONE,     /* Norms, routers, and latent attention's compressions. */
    DIVISION_COUNT,
} Division;

/* Plain tensors count 16 bits a weight, to which both engines narrow F32 unless told not to. */
typedef struct Bundle {
    double plain[DIVISION_COUNT];
    double quantized[DIVISION_COUNT];
} Bundle;

typedef struct Stock {
    Subject subject;
    Path place; /* Its name, with a leading "~/" expanded as the user's shell did. */

    double embedding;
    double head;   /* 0 where it is tied or absent. */
    double vision; /* Towers that snug leaves out, and these engines load. */
    double rest;
    Bundle layers[LAYERS_MAX];
} Stock;

/* Also takes families and formats that snug does not run, if they have tensor headers.
 * NULL on a fault. */
Stock *stock_open(const char *model, Error *err);
void stock_close(Stock *stock);

#endif
