#include "text/tokenizer/added.h"

#include <stdlib.h>

#include "text/tokenizer/unicode.h"

static int compare_patterns(const void *first, const void *second) {
    Text a = ((const AddedToken *)first)->pattern;
    Text b = ((const AddedToken *)second)->pattern;

    int order = memcmp(a.data, b.data, min_size(a.length, b.length));
    return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

void added_set_index(AddedSet *set) {
    qsort(set->tokens, set->count, sizeof(AddedToken), compare_patterns);

    for (size_t i = 0; i < set->count; i++)
        set->begins_with[(uint8_t)set->tokens[i].pattern.data[0]] = true;
}

/* Of sorted tokens that agree before `depth`, the first whose byte there is at least `byte`. */
static size_t first_at_least(const AddedSet *set, size_t low, size_t high, size_t depth, int byte) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        Text pattern = set->tokens[middle].pattern;

        if (depth < pattern.length && (uint8_t)pattern.data[depth] >= byte) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

/* Walks the sorted tokens like a trie, narrowing them down byte by byte. */
static const AddedToken *longest_prefix(const AddedSet *set, Text text) {
    const AddedToken *longest = NULL;
    size_t low = 0;
    size_t high = set->count;

    for (size_t depth = 0; depth < text.length && low < high; depth++) {
        int byte = (uint8_t)text.data[depth];
        low = first_at_least(set, low, high, depth, byte);
        high = first_at_least(set, low, high, depth, byte + 1);

        if (low < high && set->tokens[low].pattern.length == depth + 1) longest = &set->tokens[low];
    }
    return longest;
}

/* Leaves `scanned` at the end of the token that it finds. */
static const AddedToken *scan(AddedSearch *search) {
    Text text = search->text;

    for (size_t at = search->scanned; at < text.length; at++) {
        if (!search->set->begins_with[(uint8_t)text.data[at]]) continue;

        const AddedToken *token = longest_prefix(search->set, text_after(text, at));
        if (!token) continue;

        search->scanned = at + token->pattern.length;
        return token;
    }
    return NULL;
}

static bool touches_word(Text text, size_t start, size_t end) {
    return unicode_ends_with_word((Text){text.data, start}) ||
           unicode_starts_with_word(text_after(text, end));
}

/* As in tokenizers, the scan goes on inside white space that a token has already taken. */
AddedMatch added_search_next(AddedSearch *search) {
    Text text = search->text;

    for (const AddedToken *token = scan(search); token; token = scan(search)) {
        const VocabEntry *entry = &search->vocab->entries[token->id];
        size_t taken = search->taken;
        size_t end = search->scanned;
        size_t start = end - token->pattern.length;

        if (entry->single_word && touches_word(text, start, end)) continue;

        Text before = {text.data + taken, sub_sat(start, taken)};
        if (entry->lstrip) before.length -= unicode_trailing_space_bytes(before);

        if (entry->rstrip) {
            end = max_size(end, taken);
            end += unicode_leading_space_bytes(text_after(text, end));
        }

        search->taken = end;
        if (entry->lstrip && end <= taken) continue; /* Nothing is left for it to cover. */

        return (AddedMatch){taken, taken + before.length, token->id};
    }

    return (AddedMatch){search->taken, text.length, NO_TOKEN};
}
