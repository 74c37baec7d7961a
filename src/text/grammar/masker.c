#include "text/grammar/masker.h"

#include "text/grammar/machine.h"
#include "text/grammar/pattern_walk.h"

#define MATCHER_PARENTS_MAX 320
#define MACHINE_PARENTS_MAX 2048

/* No reading is ever dropped for lack of room within a plain token. */
#define MACHINE_TOPS_MAX ((PLAIN_BYTES_MAX + 2) * ALTERNATIVES_MAX)

#define SPARE_MASKS 32
#define PATTERN_MASKS 32
#define KEY_FRAMES_MAX 32

struct Matcher {
    Grammar grammar;
    uint64_t serial; /* From the masker, so that no two replies share a cached mask. */
    uint32_t top_count;
    uint32_t parent_count;
    Frame tops[ALTERNATIVES_MAX];
    Frame parents[MATCHER_PARENTS_MAX];
};

/* All that a mask depends on. A serial of 0 matches nothing. */
typedef struct MaskKey {
    uint64_t serial;
    bool ends_are_put_off;
    uint32_t top_count;
    uint32_t frame_count;
    Frame frames[KEY_FRAMES_MAX];
} MaskKey;

typedef struct CachedMask {
    MaskKey key;
    uint64_t last_use;
    uint64_t *bits;
} CachedMask;

/* The plain tokens that a state of a pattern allows, whatever the string's length. */
typedef struct PatternMask {
    uint64_t serial;
    uint32_t node;
    uint32_t state;
    uint32_t farthest;
    uint64_t *bits;
} PatternMask;

struct Masker {
    TokenIndex index;
    Machine machine;
    State *path;     /* The state after each byte of a token. */
    uint32_t *moved; /* Where each of the machine's parents went in a matcher. */

    CachedMask *cache;
    uint32_t cache_count;
    uint64_t clock;

    PatternMask patterns[PATTERN_MASKS];
    uint32_t oldest_pattern;
};

Matcher *matcher_layout(Arena *arena, const Grammar *grammar) {
    Grammar copy = *grammar;
    copy.nodes = arena_keep(arena, grammar->nodes, grammar->node_count * sizeof(Node));
    copy.data = arena_keep(arena, grammar->data, grammar->data_bytes);

    Matcher *matcher = arena_take(arena, 1, sizeof *matcher);
    if (arena_is_measuring(arena)) return NULL;

    *matcher = (Matcher){
        .grammar = copy,
        .top_count = 1,
        .parent_count = 1,
        .tops = {{.node = grammar->root, .parent = 0}},
        .parents = {{.node = NODE_END, .parent = NO_PARENT}},
    };
    return matcher;
}

const Grammar *matcher_grammar(const Matcher *matcher) {
    return &matcher->grammar;
}

Masker *masker_layout(Arena *arena, uint32_t vocab_size, uint32_t masks_at_once) {
    Masker masker = {
        .machine = {.top_capacity = MACHINE_TOPS_MAX, .parent_capacity = MACHINE_PARENTS_MAX},
        .cache_count = masks_at_once + SPARE_MASKS,
    };
    masker.index = token_index_layout(arena, vocab_size);
    masker.machine.tops = arena_take(arena, (size_t)MACHINE_TOPS_MAX, sizeof(Frame));
    masker.machine.parents = arena_take(arena, MACHINE_PARENTS_MAX, sizeof(Frame));
    masker.path = arena_take(arena, TOKEN_BYTES_MAX + 1, sizeof *masker.path);
    masker.moved = arena_take(arena, MACHINE_PARENTS_MAX, sizeof *masker.moved);
    masker.cache = arena_take(arena, masker.cache_count, sizeof *masker.cache);

    size_t words = masker.index.mask_words;
    uint64_t *bits = arena_take(arena, masker.cache_count, words * sizeof *bits);

    for (uint32_t i = 0; bits && i < masker.cache_count; i++)
        masker.cache[i] = (CachedMask){.bits = bits + i * words};

    for (uint32_t i = 0; i < PATTERN_MASKS; i++)
        masker.patterns[i].bits = arena_take(arena, words, sizeof *bits);
    return arena_keep(arena, &masker, sizeof masker);
}

/* Between a matcher and the machine. */

static State load(Masker *masker, const Matcher *matcher) {
    Machine *machine = &masker->machine;
    machine->grammar = &matcher->grammar;

    memcpy(machine->tops, matcher->tops, matcher->top_count * sizeof(Frame));
    memcpy(machine->parents, matcher->parents, matcher->parent_count * sizeof(Frame));
    return (State){0, matcher->top_count, matcher->parent_count};
}

/* Copies the frames below this one, and points it at the copies. False when they do not fit. */
static bool save_parents(Masker *masker, Matcher *matcher, Frame *frame) {
    if (frame->parent == NO_PARENT) return true;

    uint32_t *moved = &masker->moved[frame->parent];
    if (*moved == NO_PARENT) {
        Frame parent = masker->machine.parents[frame->parent];
        if (!save_parents(masker, matcher, &parent)) return false;
        if (matcher->parent_count == MATCHER_PARENTS_MAX) return false;

        *moved = matcher->parent_count++;
        matcher->parents[*moved] = parent;
    }
    frame->parent = *moved;
    return true;
}

static void save(Masker *masker, Matcher *matcher, State state) {
    matcher->top_count = matcher->parent_count = 0;
    for (uint32_t i = 0; i < state.parent_count; i++) masker->moved[i] = NO_PARENT;

    for (uint32_t i = state.first; i < state.end; i++) {
        Frame top = masker->machine.tops[i];
        if (save_parents(masker, matcher, &top)) matcher->tops[matcher->top_count++] = top;
    }
    CHECK(matcher->top_count > 0);
}

static State read_text(Masker *masker, State state, Text text, Symbol flag) {
    for (size_t i = 0; i < text.length; i++)
        state = machine_step(&masker->machine, state, (uint8_t)text.data[i] | flag);
    return state;
}

bool masker_advance(Masker *masker, const Tokenizer *tokenizer, Matcher *matcher, uint32_t token) {
    Text text = tokenizer_bytes(tokenizer, token);
    Symbol flag = tokenizer_is_special(tokenizer, token) ? SYMBOL_SPECIAL : 0;
    State state = read_text(masker, load(masker, matcher), text, flag);
    if (text.length == 0 || !state_is_alive(state)) return false;

    save(masker, matcher, state);
    return true;
}

bool masker_may_end(Masker *masker, const Matcher *matcher) {
    return state_is_alive(machine_step(&masker->machine, load(masker, matcher), SYMBOL_END));
}

/* Making a mask. */

/* How many of the entry's bytes come before one that is refused, or UNBOUNDED if none is. */
static uint32_t read_entry(Masker *masker, const IndexEntry *entry, Symbol flag) {
    State *path = masker->path;
    uint32_t length = token_index_length(&masker->index, entry);

    for (uint32_t at = entry->shared; at < length; at++) {
        Symbol symbol = token_index_byte(&masker->index, entry, at) | flag;
        path[at + 1] = machine_step(&masker->machine, path[at], symbol);
        if (!state_is_alive(path[at + 1])) return at;
    }
    return UNBOUNDED;
}

static void add_group(Masker *masker, TokenGroup group, State state, uint64_t *mask) {
    const IndexEntry *entries = masker->index.entries;
    uint32_t end = masker->index.group_starts[group + 1];
    masker->path[0] = state;

    for (uint32_t i = masker->index.group_starts[group]; i < end;) {
        uint32_t taken =
            read_entry(masker, &entries[i], group == GROUP_SPECIAL ? SYMBOL_SPECIAL : 0);
        if (taken == UNBOUNDED) mask_add(mask, entries[i].token);
        i = token_index_next(&masker->index, i, end, taken);
    }
}

static const PatternMask *pattern_mask(Masker *masker, const Matcher *matcher, const Frame *frame) {
    for (uint32_t i = 0; i < PATTERN_MASKS; i++) {
        const PatternMask *known = &masker->patterns[i];
        if (known->serial == matcher->serial && known->node == frame->node &&
            known->state == frame->place.state)
            return known;
    }

    PatternMask *made = &masker->patterns[masker->oldest_pattern++ % PATTERN_MASKS];
    *made = (PatternMask){matcher->serial, frame->node, frame->place.state, .bits = made->bits};
    memset(made->bits, 0, masker->index.mask_words * sizeof *made->bits);

    StringRule endless = matcher->grammar.nodes[frame->node].string;
    endless.max = UNBOUNDED;
    made->farthest =
        pattern_walk(&masker->index, &matcher->grammar, &endless, frame->place, made->bits);
    return made;
}

/* Inside a string, most of the vocabulary is settled by its length alone. */
static void add_plain_in_string(Masker *masker, const Matcher *matcher, const Frame *frame,
                                const StringRule *rule, bool may_cache, uint64_t *mask) {
    const TokenIndex *index = &masker->index;
    uint32_t room = rule->max - frame->place.length;
    const uint64_t *may_fit = token_index_plain(index, room);

    if (rule->automaton.count == 0) {
        for (uint32_t i = 0; i < index->mask_words; i++) mask[i] |= may_fit[i];
        return;
    }
    if (!may_cache || frame->place.length < rule->min) {
        pattern_walk(index, &matcher->grammar, rule, frame->place, mask);
        return;
    }

    /* Near the maximum, it matters how much each token leaves to be written. */
    const PatternMask *pattern = pattern_mask(masker, matcher, frame);
    const uint64_t *fits = token_index_plain(index, (uint32_t)sub_sat(room, pattern->farthest));

    for (uint32_t i = 0; i < index->mask_words; i++) {
        mask[i] |= pattern->bits[i] & fits[i];

        for (uint64_t left = pattern->bits[i] & may_fit[i] & ~fits[i]; left != 0;
             left &= left - 1) {
            uint32_t token = i * MASK_WORD_TOKENS + (uint32_t)__builtin_ctzll(left);
            StringPlace place = string_after_text(&matcher->grammar, rule, frame->place,
                                                  tokenizer_bytes(index->tokenizer, token));
            if (string_is_viable(&matcher->grammar, rule, place)) mask_add(mask, token);
        }
    }
}

/* Only a token that goes on after the marker can be refused. */
static void add_plain_until(Masker *masker, const Matcher *matcher, const Frame *frame,
                            uint64_t *mask) {
    const TokenIndex *index = &masker->index;
    const uint64_t *plain = token_index_plain(index, PLAIN_BYTES_MAX);
    Text marker = grammar_text(&matcher->grammar, matcher->grammar.nodes[frame->node].until.marker);

    State state = load(masker, matcher);
    masker->machine.tops[0] = *frame;
    state.end = 1;

    for (uint32_t token = 0; token < index->vocab_size; token++) {
        if (!mask_has(plain, token)) continue;

        Text text = tokenizer_bytes(index->tokenizer, token);
        if (!memchr(text.data, marker.data[marker.length - 1], text.length - 1) ||
            state_is_alive(read_text(masker, state, text, 0)))
            mask_add(mask, token);
    }
}

static bool is_free_text(const Grammar *grammar, const Frame *frame) {
    return grammar->nodes[frame->node].kind == KIND_UNTIL;
}

static void add_plain(Masker *masker, const Matcher *matcher, uint64_t *mask) {
    const Grammar *grammar = &matcher->grammar;

    for (uint32_t i = 0; i < matcher->top_count; i++)
        if (is_free_text(grammar, &matcher->tops[i]))
            add_plain_until(masker, matcher, &matcher->tops[i], mask);

    State others = load(masker, matcher);
    others.end = 0;

    /* More patterns than the cache holds would push each other out at every token. */
    uint32_t patterns = 0;

    for (uint32_t i = 0; i < matcher->top_count; i++) {
        const StringRule *rule = open_string(grammar, &matcher->tops[i]);
        patterns += rule && rule->automaton.count > 0;

        if (rule)
            add_plain_in_string(masker, matcher, &matcher->tops[i], rule, patterns <= PATTERN_MASKS,
                                mask);
        else if (!is_free_text(grammar, &matcher->tops[i]))
            masker->machine.tops[others.end++] = matcher->tops[i];
    }
    if (state_is_alive(others)) add_group(masker, GROUP_PLAIN, others, mask);
}

static void set_tokens(const Masker *masker, uint64_t *mask, Tokens tokens, bool allowed) {
    for (uint32_t i = 0; i < tokens.count; i++)
        if (tokens.ids[i] < masker->index.vocab_size)
            (allowed ? mask_add : mask_remove)(mask, tokens.ids[i]);
}

static void set_ends(const Masker *masker, uint64_t *mask, const EndTokens *ends, bool allowed) {
    set_tokens(masker, mask, ends->of_model, allowed);
    set_tokens(masker, mask, ends->of_request, allowed);
}

static bool is_empty(const Masker *masker, const uint64_t *mask) {
    for (uint32_t i = 0; i < masker->index.mask_words; i++)
        if (mask[i] != 0) return false;
    return true;
}

static void fill(Masker *masker, const Matcher *matcher, const EndTokens *ends, uint64_t *mask) {
    uint32_t vocab_size = masker->index.vocab_size;

    if (matcher) {
        memset(mask, 0, masker->index.mask_words * sizeof *mask);
        add_plain(masker, matcher, mask);
        add_group(masker, GROUP_OTHER, load(masker, matcher), mask);
        add_group(masker, GROUP_SPECIAL, load(masker, matcher), mask);
    } else {
        memset(mask, 0xFF, masker->index.mask_words * sizeof *mask);
        for (uint32_t token = vocab_size; token % MASK_WORD_TOKENS != 0; token++)
            mask_remove(mask, token);
    }

    set_ends(masker, mask, ends, false);
    if (is_empty(masker, mask) ||
        (matcher && !ends->are_put_off && masker_may_end(masker, matcher)))
        set_ends(masker, mask, ends, true);
}

/* The cache. */

/* Far from its maximum, a string's length makes no difference to the next token. */
static Frame as_key(const Masker *masker, const Grammar *grammar, Frame frame) {
    const StringRule *rule = open_string(grammar, &frame);
    if (rule && rule->automaton.count == 0 &&
        rule->max - frame.place.length > masker->index.longest)
        frame.place.length = min_u32(frame.place.length, rule->min);
    return frame;
}

static void make_key(const Masker *masker, const Matcher *matcher, MaskKey *key) {
    if (!matcher || matcher->top_count + matcher->parent_count > KEY_FRAMES_MAX) return;

    key->serial = matcher->serial;
    key->top_count = matcher->top_count;
    for (uint32_t i = 0; i < matcher->top_count; i++)
        key->frames[key->frame_count++] = as_key(masker, &matcher->grammar, matcher->tops[i]);
    for (uint32_t i = 0; i < matcher->parent_count; i++)
        key->frames[key->frame_count++] = matcher->parents[i];
}

static bool keys_match(const MaskKey *a, const MaskKey *b) {
    return a->serial != 0 && a->serial == b->serial && a->top_count == b->top_count &&
           a->ends_are_put_off == b->ends_are_put_off && a->frame_count == b->frame_count &&
           frames_equal(a->frames, b->frames, a->frame_count);
}

/* The mask with this key, or else the one that was used longest ago. */
static CachedMask *find(const Masker *masker, const MaskKey *key) {
    CachedMask *oldest = masker->cache;

    for (uint32_t i = 0; i < masker->cache_count; i++) {
        CachedMask *cached = &masker->cache[i];
        if (keys_match(&cached->key, key)) return cached;
        if (cached->last_use < oldest->last_use) oldest = cached;
    }
    return oldest;
}

const uint64_t *masker_mask(Masker *masker, const Tokenizer *tokenizer, Matcher *matcher,
                            const EndTokens *ends) {
    masker->clock++;
    if (matcher && !masker->index.tokenizer) token_index_build(&masker->index, tokenizer);
    if (matcher && matcher->serial == 0) matcher->serial = masker->clock;

    MaskKey key = {.ends_are_put_off = ends->are_put_off};
    make_key(masker, matcher, &key);

    CachedMask *cached = find(masker, &key);
    if (!keys_match(&cached->key, &key)) fill(masker, matcher, ends, cached->bits);

    cached->key = key;
    cached->last_use = masker->clock;
    return cached->bits;
}
