/* dialect.h: what the APIs spell differently, outside the answer to a body. */
#ifndef SNUG_SERVER_DIALECT_H
#define SNUG_SERVER_DIALECT_H

#include "server/api.h"
#include "server/catalog.h"

/* `created` is in seconds since 1970. */
typedef struct Dialect {
    void (*write_error)(JsonWriter *json, const Refusal *refusal);
    void (*write_model)(JsonWriter *json, const ServedModel *model, int64_t created);

    /* The members of a list of models, other than "data". */
    void (*describe_list)(JsonWriter *json, const ServedModel *first, const ServedModel *last);
} Dialect;

#endif
