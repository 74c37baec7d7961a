/* catalog.h: the models on offer, and which of them a request may use and asks for. */
#ifndef SNUG_SERVER_CATALOG_H
#define SNUG_SERVER_CATALOG_H

#include "base/json.h"
#include "engine/served_model.h"
#include "server/refusal.h"

#define OFFERS_MAX 32

/* So that a piece of an answer can hold it, and a page every model's. */
#define MODEL_NAME_BYTES_MAX 512

typedef struct Offer {
    const ServedModel *model;
    Arena requests;      /* Its own, so that one model's queue never holds up another's. */
    const char *api_key; /* In place of the server's, or NULL. */
} Offer;

typedef struct Catalog {
    Offer offers[OFFERS_MAX];
    uint32_t count;
} Catalog;

/* A bit for each offer. */
typedef uint32_t OfferSet;

static inline bool offer_set_has(OfferSet set, uint32_t index) {
    return set >> index & 1;
}

void catalog_add(Catalog *catalog, const Offer *offer);

/* A model that the visitor's key does not open is not found either. */
bool catalog_find(const Catalog *catalog, OfferSet allowed, Text name, uint32_t *index,
                  Refusal *refusal);

/* By the body's "model". With a single model on offer, any name means it. Without a name, the
 * first allowed model of the right kind is meant. */
bool catalog_choose(const Catalog *catalog, OfferSet allowed, const json_t *body, bool embeds,
                    uint32_t *index, Refusal *refusal);

#endif
