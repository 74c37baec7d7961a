#include "server/catalog.h"

#include "base/buffer.h"

void catalog_add(Catalog *catalog, const Offer *offer) {
    CHECK(catalog->count < OFFERS_MAX && strlen(offer->model->name) <= MODEL_NAME_BYTES_MAX);
    catalog->offers[catalog->count++] = *offer;
}

bool catalog_find(const Catalog *catalog, OfferSet allowed, Text name, uint32_t *index,
                  Refusal *refusal) {
    char storage[640];
    Buffer known = buffer_over(storage, sizeof storage);

    for (*index = 0; *index < catalog->count; ++*index) {
        if (!offer_set_has(allowed, *index)) continue;

        const char *offered = catalog->offers[*index].model->name;
        if (text_is(name, offered)) return true;
        buffer_format(&known, "%s%.100s", known.length > 0 ? ", " : "", offered);
    }
    return refuse(refusal, HTTP_NOT_FOUND, "model_not_found",
                  "no model is called '%.200s'; GET /v1/models lists those served: %s", name.data,
                  known.data);
}

static uint32_t first_of_kind(const Catalog *catalog, OfferSet allowed, bool embeds) {
    uint32_t chosen = catalog->count;

    for (uint32_t i = 0; i < catalog->count; i++) {
        if (!offer_set_has(allowed, i)) continue;
        if ((engine_embedding_dims(catalog->offers[i].model->engine) > 0) == embeds) return i;
        chosen = min_u32(chosen, i);
    }

    CHECK(chosen < catalog->count);
    return chosen;
}

bool catalog_choose(const Catalog *catalog, OfferSet allowed, const json_t *body, bool embeds,
                    uint32_t *index, Refusal *refusal) {
    const char *name = "";
    if (catalog->count > 1 && !json_read_string(body, "model", &name, &refusal->error))
        return false;
    if (name[0] != '\0') return catalog_find(catalog, allowed, text_of(name), index, refusal);

    *index = first_of_kind(catalog, allowed, embeds);
    return true;
}
