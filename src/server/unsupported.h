/* unsupported.h: fields that we know and do not honour. Ignoring one would change the answer's
 * meaning in silence, so it is refused by name. Fields that we do not know are ignored. */
#ifndef SNUG_SERVER_UNSUPPORTED_H
#define SNUG_SERVER_UNSUPPORTED_H

#include "base/json.h"

/* True when the body has none of them, or only with values that ask for nothing. */
bool refuse_unsupported(const json_t *body, Error *err);

#endif
