/* json_repair.h: rewrites, as a stream, what Python and JavaScript emit and jansson rejects. */
#ifndef SNUG_BASE_JSON_REPAIR_H
#define SNUG_BASE_JSON_REPAIR_H

#include "base/text.h"

/* Zero it and set `rest`. */
typedef struct JsonRepair {
    Text rest;
    Text queued; /* Output that the last read had no room for. */
    bool in_string;
    bool owes_fraction;
} JsonRepair;

/* A callback for json_load_callback. Returns the bytes written, and 0 at the end. */
size_t json_repair_read(void *out, size_t capacity, void *repair);

#endif
