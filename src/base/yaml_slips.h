/* yaml_slips.h: the usual slips in typed or pasted YAML, which libyaml's messages do not name. */
#ifndef SNUG_BASE_YAML_SLIPS_H
#define SNUG_BASE_YAML_SLIPS_H

#include "base/text.h"

#define NO_BREAK_SPACE "\xC2\xA0"

/* The slip, with its cure, that can explain a fault on `*line` (from 1); or NULL. A parser may
 * notice it a little further down, so `*line` is moved up to it. Nothing of the text is quoted. */
const char *yaml_slip_near(Text text, size_t *line);

#endif
