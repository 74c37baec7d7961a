#include "text/reply/harmony.h"

#include "base/size.h"
#include "text/reply/take.h"

/* Models write the fields in any order, and sometimes the channel twice. */
bool harmony_take_header(Text *rest, HarmonyHeader *header) {
    *header = (HarmonyHeader){text_of(""), text_of("")};

    while (!take_literal(rest, "<|message|>")) {
        if (take_literal(rest, "<|channel|>")) {
            header->channel = take_word(rest);
        } else if (take_literal(rest, "to=")) {
            header->recipient = take_word(rest);
        } else if (take_literal(rest, "<|start|>") || take_literal(rest, "<|constrain|>")) {
            take_word(rest);
        } else if (!take_literal(rest, "json") && !take_literal(rest, "code")) {
            return false;
        }
    }
    return true;
}

bool harmony_is_cut_header(Text text) {
    static const char *const channels[] = {"analysis", "commentary", "final"};

    if (take_literal(&text, "<|start|>")) take_literal(&text, "assistant");
    if (!take_literal(&text, "<|channel|>")) return text.length == 0;

    for (size_t i = 0; i < COUNT(channels); i++)
        if (text_starts_with(text_of(channels[i]), text)) return true;
    return false;
}
