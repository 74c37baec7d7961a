/* catalogue.h: the devices that --on knows by name. */
#ifndef SNUG_PLAN_HARDWARE_CATALOGUE_H
#define SNUG_PLAN_HARDWARE_CATALOGUE_H

#include "base/size.h"
#include "base/text.h"

typedef enum DeviceKind {
    DEVICE_CPU,
    DEVICE_GPU,
    DEVICE_UNIFIED, /* A GPU that shares its host's memory. */
} DeviceKind;

typedef struct Product {
    const char *name;
    DeviceKind kind;
    uint32_t usable_mib;           /* 0 where the user has to say. */
    uint32_t gigabytes_per_second; /* Of memory bandwidth; 0 when unknown. */
} Product;

extern const Product *const cpu_product;

/* Ignores case, spaces and hyphens. NULL, with an error that lists the names, for any other. */
const Product *catalogue_find(Text name, Error *err);

#endif
