#include "text/grammar/automaton.h"

#include "base/utf8.h"

#define STATES_MAX 2048
#define CLASSES_MAX 256
#define TABLE_MAX 65536
#define ASCII_END 128
#define SET_WORDS (NFA_STATES_MAX / 64)

#define SURROGATE_FIRST 0xD800
#define SURROGATE_END 0xE000

/* Deterministic, over classes: runs of characters that no pattern tells apart. */
typedef struct Automaton {
    uint8_t ascii_classes[ASCII_END];
    List class_starts;
    List next;      /* uint16_t, by state and class. */
    List distances; /* By state, the fewest characters to a match, or UNBOUNDED. */
    List viable;    /* A bool by length and state, for lengths under the minimum. */
} Automaton;

typedef struct StateSet {
    uint64_t words[SET_WORDS];
} StateSet;

/* The subset construction. */
typedef struct Subsets {
    const Nfa *nfa;
    uint32_t class_starts[CLASSES_MAX];
    uint32_t class_count;

    StateSet sets[STATES_MAX];
    uint64_t hashes[STATES_MAX];
    uint32_t count;
    uint16_t next[TABLE_MAX];

    uint16_t pending[2 * NFA_STATES_MAX + 1];
    size_t effort;
} Subsets;

static bool start_class(Subsets *subsets, uint32_t code) {
    uint32_t *starts = subsets->class_starts;
    uint32_t at = 0;

    while (at < subsets->class_count && starts[at] < code) at++;
    if (code > CODE_MAX || (at < subsets->class_count && starts[at] == code)) return true;
    if (subsets->class_count == CLASSES_MAX) return false;

    memmove(&starts[at + 1], &starts[at], (subsets->class_count++ - at) * sizeof *starts);
    starts[at] = code;
    return true;
}

static bool find_classes(Subsets *subsets) {
    const Nfa *nfa = subsets->nfa;
    bool fits = start_class(subsets, 0) && start_class(subsets, SURROGATE_FIRST) &&
                start_class(subsets, SURROGATE_END);

    for (uint32_t i = 0; fits && i < nfa->range_count; i++)
        fits = start_class(subsets, nfa->ranges[i].low) &&
               start_class(subsets, nfa->ranges[i].high + 1);
    return fits;
}

static bool has(const StateSet *set, uint32_t state) {
    return set->words[state / 64] >> state % 64 & 1;
}

/* Adds a state, and those that it leads to without a character. */
static void reach(Subsets *subsets, StateSet *set, uint16_t first, bool at_start, bool at_end) {
    uint32_t count = 0;
    subsets->pending[count++] = first;

    while (count > 0) {
        uint16_t index = subsets->pending[--count];
        if (index == NO_STATE || has(set, index)) continue;
        set->words[index / 64] |= (uint64_t)1 << index % 64;
        subsets->effort++;

        const NfaState *state = &subsets->nfa->states[index];
        if (state->kind == NFA_EMPTY || (state->kind == NFA_AT_START && at_start) ||
            (state->kind == NFA_AT_END && at_end)) {
            subsets->pending[count++] = state->next;
            subsets->pending[count++] = state->other;
        }
    }
}

static bool takes_code(const Nfa *nfa, const NfaState *state, uint32_t code) {
    const CodeRange *ranges = nfa->ranges + state->first_range;
    for (uint32_t i = 0; i < state->range_count; i++)
        if (code >= ranges[i].low && code <= ranges[i].high) return true;
    return false;
}

static StateSet set_after(Subsets *subsets, const StateSet *from, uint32_t code) {
    const Nfa *nfa = subsets->nfa;
    StateSet to = {0};

    for (uint32_t word = 0; word < SET_WORDS; word++) {
        for (uint64_t bits = from->words[word]; bits != 0; bits &= bits - 1) {
            const NfaState *state = &nfa->states[word * 64 + (uint32_t)__builtin_ctzll(bits)];
            subsets->effort += 1 + state->range_count;
            if (takes_code(nfa, state, code)) reach(subsets, &to, state->next, false, false);
        }
    }
    return to;
}

/* STATES_MAX when there is no room. The first state is never found again, as only there ^ holds. */
static uint32_t find_or_add(Subsets *subsets, const StateSet *set) {
    uint64_t hash = hash_bytes(0, set, divide_up(subsets->nfa->state_count, 8));
    subsets->effort += SET_WORDS + subsets->count / 8;

    for (uint32_t i = 1; i < subsets->count; i++)
        if (subsets->hashes[i] == hash && memcmp(&subsets->sets[i], set, sizeof *set) == 0)
            return i;

    if (subsets->count == STATES_MAX || (subsets->count + 1) * subsets->class_count > TABLE_MAX)
        return STATES_MAX;
    subsets->sets[subsets->count] = *set;
    subsets->hashes[subsets->count] = hash;
    return subsets->count++;
}

static bool find_states(Builder *builder, Subsets *subsets) {
    StateSet start = {0};
    for (uint32_t i = 0; i < subsets->nfa->part_count; i++)
        reach(subsets, &start, subsets->nfa->parts[i].start, true, false);
    find_or_add(subsets, &start);

    for (uint32_t state = 0; state < subsets->count; state++) {
        for (uint32_t i = 0; i < subsets->class_count; i++) {
            /* No text has a surrogate. */
            uint32_t code = subsets->class_starts[i];
            StateSet set = {0};
            if (code != SURROGATE_FIRST) set = set_after(subsets, &subsets->sets[state], code);

            uint32_t next = find_or_add(subsets, &set);
            if (next == STATES_MAX) return false;
            subsets->next[state * subsets->class_count + i] = (uint16_t)next;
        }
        if (!builder_spend(builder, subsets->effort)) return false;
        subsets->effort = 0;
    }
    return true;
}

static bool accepts(Subsets *subsets, uint32_t state) {
    const Nfa *nfa = subsets->nfa;
    StateSet ended = {0};

    for (uint32_t i = 0; i < nfa->state_count; i++)
        if (has(&subsets->sets[state], i)) reach(subsets, &ended, (uint16_t)i, state == 0, true);

    for (uint32_t i = 0; i < nfa->part_count; i++)
        if (has(&ended, nfa->parts[i].accept) == nfa->parts[i].negated) return false;
    return true;
}

static void find_distances(Builder *builder, Subsets *subsets, uint32_t *distances) {
    uint32_t table = subsets->count * subsets->class_count;
    for (uint32_t i = 0; i < subsets->count; i++)
        distances[i] = accepts(subsets, i) ? 0 : UNBOUNDED;

    for (bool changed = true; changed && builder_spend(builder, table);) {
        changed = false;

        for (uint32_t i = table; i-- > 0;) {
            uint32_t *distance = &distances[i / subsets->class_count];
            uint32_t onward = distances[subsets->next[i]];
            if (onward == UNBOUNDED || onward + 1 >= *distance) continue;

            *distance = onward + 1;
            changed = true;
        }
    }
}

/* From the minimum back to the start, each length from the one after it. */
static void find_viable(const Grammar *grammar, const StringRule *rule, uint32_t state_count,
                        bool *viable) {
    for (uint32_t length = rule->min; length-- > 0;)
        for (uint32_t state = 0; state < state_count; state++)
            viable[length * state_count + state] = string_may_take(
                grammar, rule, (StringPlace){state, length}, (CodeRange){0, CODE_MAX});
}

static bool keep(Builder *builder, Subsets *subsets, StringRule *rule) {
    size_t table = (size_t)subsets->count * subsets->class_count;
    size_t places = (size_t)subsets->count * rule->min;
    if (places > TABLE_MAX) return false;

    Automaton *kept = builder_list(builder, 1, sizeof *kept, &rule->automaton);
    if (!kept) return false;

    uint32_t *starts =
        builder_list(builder, subsets->class_count, sizeof *starts, &kept->class_starts);
    uint16_t *next = builder_list(builder, table, sizeof *next, &kept->next);
    uint32_t *distances =
        builder_list(builder, subsets->count, sizeof *distances, &kept->distances);
    bool *viable = builder_list(builder, places, sizeof *viable, &kept->viable);
    if (!starts || !next || !distances || !viable) return false;

    memcpy(starts, subsets->class_starts, subsets->class_count * sizeof *starts);
    memcpy(next, subsets->next, table * sizeof *next);
    for (uint32_t code = 0, index = 0; code < ASCII_END; code++) {
        if (starts[index + 1] == code) index++;
        kept->ascii_classes[code] = (uint8_t)index;
    }

    find_distances(builder, subsets, distances);
    if (!builder_spend(builder, table * rule->min)) return false;

    find_viable(&builder->grammar, rule, subsets->count, viable);
    return true;
}

bool automaton_build(Builder *builder, const Nfa *nfa, StringRule *rule) {
    size_t mark = builder->workspace->used;
    Subsets *subsets = builder_scratch(builder, 1, sizeof *subsets);
    if (!subsets) return false;

    subsets->nfa = nfa;
    subsets->effort = sizeof *subsets / 64;
    bool built =
        find_classes(subsets) && find_states(builder, subsets) && keep(builder, subsets, rule);

    builder->workspace->used = mark;
    return built;
}

bool string_is_viable(const Grammar *grammar, const StringRule *rule, StringPlace place) {
    if (rule->automaton.count == 0) return max_u32(place.length, rule->min) <= rule->max;

    const Automaton *automaton = grammar_items(grammar, rule->automaton);
    const uint32_t *distances = grammar_items(grammar, automaton->distances);
    const bool *viable = grammar_items(grammar, automaton->viable);

    if (place.length < rule->min)
        return viable[place.length * automaton->distances.count + place.state];
    return distances[place.state] != UNBOUNDED &&
           (uint64_t)place.length + distances[place.state] <= rule->max;
}

uint32_t string_distance(const Grammar *grammar, const StringRule *rule, StringPlace place) {
    if (rule->automaton.count == 0) return 0;

    const Automaton *automaton = grammar_items(grammar, rule->automaton);
    const uint32_t *distances = grammar_items(grammar, automaton->distances);
    return distances[place.state];
}

bool string_may_end(const Grammar *grammar, const StringRule *rule, StringPlace place) {
    return place.length >= rule->min && place.length <= rule->max &&
           string_distance(grammar, rule, place) == 0;
}

static uint32_t class_of(const Grammar *grammar, const Automaton *automaton, uint32_t code) {
    if (code < ASCII_END) return automaton->ascii_classes[code];

    const uint32_t *starts = grammar_items(grammar, automaton->class_starts);
    uint32_t index = automaton->class_starts.count - 1;
    while (starts[index] > code) index--;
    return index;
}

StringPlace string_after(const Grammar *grammar, const StringRule *rule, StringPlace place,
                         uint32_t code) {
    if (rule->max != UNBOUNDED || place.length < rule->min) place.length++;
    if (rule->automaton.count == 0) return place;

    const Automaton *automaton = grammar_items(grammar, rule->automaton);
    const uint16_t *next = grammar_items(grammar, automaton->next);
    place.state =
        next[place.state * automaton->class_starts.count + class_of(grammar, automaton, code)];
    return place;
}

StringPlace string_after_text(const Grammar *grammar, const StringRule *rule, StringPlace place,
                              Text text) {
    while (text.length > 0) {
        Utf8Char next = utf8_decode(text);
        place = string_after(grammar, rule, place, next.code);
        text = text_after(text, next.length);
    }
    return place;
}

bool string_may_take(const Grammar *grammar, const StringRule *rule, StringPlace place,
                     CodeRange codes) {
    if (codes.low > codes.high || (codes.low >= SURROGATE_FIRST && codes.high < SURROGATE_END))
        return false;
    if (rule->automaton.count == 0) return place.length < rule->max;

    const Automaton *automaton = grammar_items(grammar, rule->automaton);
    const uint32_t *starts = grammar_items(grammar, automaton->class_starts);

    for (uint32_t i = class_of(grammar, automaton, codes.low);
         i < automaton->class_starts.count && starts[i] <= codes.high; i++)
        if (string_is_viable(grammar, rule, string_after(grammar, rule, place, starts[i])))
            return true;
    return false;
}
