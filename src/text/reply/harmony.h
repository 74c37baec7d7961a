/* harmony.h: the header of a message in gpt-oss's format, such as
 * "<|start|>assistant<|channel|>commentary to=functions.add <|constrain|>json<|message|>". */
#ifndef SNUG_TEXT_REPLY_HARMONY_H
#define SNUG_TEXT_REPLY_HARMONY_H

#include "base/text.h"

typedef struct HarmonyHeader {
    Text channel;
    Text recipient; /* Empty for the user. */
} HarmonyHeader;

/* Takes it up to and including "<|message|>". False if it holds anything but its fields. */
bool harmony_take_header(Text *rest, HarmonyHeader *header);

/* Whether a reply that stops at this text was only about to say or think something. */
bool harmony_is_cut_header(Text text);

#endif
