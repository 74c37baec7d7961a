/* url.h: the little that the Hub needs to know about addresses. */
#ifndef SNUG_CHECKPOINT_HUB_URL_H
#define SNUG_CHECKPOINT_HUB_URL_H

#include "base/buffer.h"

/* "https://host[:port]". Messages show only this: the rest of an address may hold secrets. */
typedef struct Origin {
    char text[320];
} Origin;

/* False unless `url` is a well-formed http or https address. */
bool url_origin(const char *url, Origin *origin);

bool origin_equals(const Origin *a, const Origin *b);
bool origin_is_secure(const Origin *origin);

/* Percent-encodes all but unreserved characters and those in `kept`. */
void url_add_escaped(Buffer *url, const char *text, const char *kept);

#endif
