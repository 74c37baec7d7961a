#include "text/grammar/machine.h"

/* A run of blanks may start with two line breaks, and then only indents. */
#define BLANKS_MAX 40
#define LINE_BREAKS_MAX 2

typedef enum ContainerPhase {
    CONTAINER_BEFORE,
    CONTAINER_OPENED,
    CONTAINER_AFTER_VALUE,
    CONTAINER_AFTER_COMMA,
    OBJECT_IN_KEY,
    OBJECT_AFTER_KEY,
    OBJECT_AFTER_COLON,
} ContainerPhase;

_Static_assert(sizeof(Frame) == 32, "frames compare as bytes");

static void feed(Machine *machine, Frame frame, Symbol symbol);

static Frame frame_of(uint32_t node, uint32_t parent, uint8_t nesting) {
    return (Frame){.node = node, .parent = parent, .nesting = nesting};
}

static void keep(Machine *machine, const Frame *frame) {
    State *next = &machine->next;
    if (next->end == machine->top_capacity || next->end - next->first == ALTERNATIVES_MAX) return;

    /* Alternatives mostly come in the order of their nodes, and then need no comparing. */
    if (frame->node >= machine->unseen_nodes)
        machine->unseen_nodes = frame->node + 1;
    else
        for (uint32_t i = next->first; i < next->end; i++)
            if (frames_equal(&machine->tops[i], frame, 1)) return;

    machine->tops[next->end++] = *frame;
}

static void keep_parent(Machine *machine, const Frame *frame) {
    keep(machine, &machine->parents[frame->parent]);
}

static bool fits(const Machine *machine, uint32_t node, uint32_t nesting) {
    return nesting + machine->grammar->nodes[node].nesting <= NESTING_MAX;
}

/* Feeds the symbol to a new frame for `node`, after which `parent` goes on. */
static void descend(Machine *machine, Frame parent, uint32_t node, uint8_t nesting, Symbol symbol) {
    State *next = &machine->next;
    if (next->parent_count == machine->parent_capacity) return;

    uint32_t index = next->parent_count++;
    uint32_t end = next->end;

    machine->parents[index] = parent;
    feed(machine, frame_of(node, index, nesting), symbol);
    if (next->end == end) next->parent_count = index;
}

/* Returns whether the symbol is a blank, which is kept if the run has room. */
static bool feed_blank(Machine *machine, Frame frame, Symbol symbol) {
    if (symbol != ' ' && symbol != '\t' && symbol != '\n') return false;

    if (frame.blanks++ < (symbol == '\n' ? LINE_BREAKS_MAX : BLANKS_MAX)) keep(machine, &frame);
    return true;
}

static Frame in_phase(Frame frame, ContainerPhase phase) {
    frame.phase = phase;
    frame.blanks = 0;
    return frame;
}

static void keep_in_phase(Machine *machine, Frame frame, ContainerPhase phase) {
    frame = in_phase(frame, phase);
    keep(machine, &frame);
}

/* Literals. */

/* The first candidate that goes on with `byte` or a later one. */
static uint32_t first_from(const Grammar *grammar, const Literal *literals, Candidates range,
                           uint32_t byte) {
    while (range.low < range.high) {
        uint32_t middle = range.low + (range.high - range.low) / 2;
        List text = literals[middle].text;

        if (text.count <= range.length || grammar->data[text.offset + range.length] < byte)
            range.low = middle + 1;
        else
            range.high = middle;
    }
    return range.low;
}

static bool narrow(const Grammar *grammar, List list, Candidates *range, uint32_t byte) {
    const Literal *literals = grammar_items(grammar, list);
    if (range->length == 0) range->high = list.count;

    range->low = first_from(grammar, literals, *range, byte);
    range->high = first_from(grammar, literals, *range, byte + 1);
    range->length++;
    return range->low < range->high;
}

/* One literal may begin another, so it is known to be over only at the symbol after it. */
static void feed_literals(Machine *machine, const Node *node, Frame frame, Symbol symbol) {
    const Literal *literals = grammar_items(machine->grammar, node->literals);
    const Literal *shortest = &literals[frame.candidates.low];

    if (shortest->text.count == frame.candidates.length)
        feed(machine,
             shortest->value == NO_NODE ? machine->parents[frame.parent]
                                        : frame_of(shortest->value, frame.parent, frame.nesting),
             symbol);

    if (node->kind == KIND_MARKERS) symbol &= ~SYMBOL_SPECIAL;
    if (narrow(machine->grammar, node->literals, &frame.candidates, symbol)) keep(machine, &frame);
}

static void feed_until(Machine *machine, const UntilRule *rule, Frame frame, Symbol symbol) {
    Text marker = grammar_text(machine->grammar, rule->marker);

    if (symbol == SYMBOL_END) {
        if (rule->may_end) keep(machine, &frame);
        return;
    }

    /* The longest start of the marker that the text now ends in. */
    uint32_t length = frame.count + 1;
    while (length > 0 &&
           ((uint8_t)marker.data[length - 1] != (uint8_t)symbol ||
            !text_ends_with((Text){marker.data, frame.count}, (Text){marker.data, length - 1})))
        length--;

    frame.count = length;
    if (length == marker.length) frame = frame_of(rule->then, frame.parent, 0);
    keep(machine, &frame);
}

/* Arrays. Their frames count the items that have begun. */

static void feed_array(Machine *machine, const ArrayRule *rule, Frame frame, Symbol symbol) {
    if (frame.phase == CONTAINER_BEFORE) {
        if (symbol == '[') keep_in_phase(machine, frame, CONTAINER_OPENED);
        return;
    }
    if (feed_blank(machine, frame, symbol)) return;

    if (symbol == ']') {
        if (frame.phase != CONTAINER_AFTER_COMMA && frame.count >= rule->min)
            keep_parent(machine, &frame);
        return;
    }

    uint32_t item = array_item(machine->grammar, rule, frame.count);
    if (frame.count == rule->max || !fits(machine, item, frame.nesting + 1U)) return;

    if (frame.phase == CONTAINER_AFTER_VALUE) {
        if (symbol == ',') keep_in_phase(machine, frame, CONTAINER_AFTER_COMMA);
        return;
    }

    /* A count that no longer matters stands still, so that masks are found again. */
    if (rule->max != UNBOUNDED || frame.count < max_u32(rule->min, rule->prefix.count))
        frame.count++;
    descend(machine, in_phase(frame, CONTAINER_AFTER_VALUE), item, frame.nesting + 1, symbol);
}

/* Objects. Their frames count the properties that were written or passed over. */

static uint32_t next_required(const Machine *machine, const ObjectRule *rule, const Frame *frame) {
    const Property *properties = grammar_items(machine->grammar, rule->properties);
    return frame->count < rule->properties.count ? properties[frame->count].next_required
                                                 : frame->count;
}

static bool may_write(const Machine *machine, const ObjectRule *rule, const Frame *frame,
                      uint32_t index) {
    const Property *properties = grammar_items(machine->grammar, rule->properties);
    return index >= frame->count && index <= next_required(machine, rule, frame) &&
           fits(machine, properties[index].value, frame->nesting + 1U);
}

static bool may_write_other(const Machine *machine, const ObjectRule *rule, const Frame *frame) {
    return next_required(machine, rule, frame) == rule->properties.count &&
           fits(machine, rule->other_key, 0) &&
           fits(machine, rule->other_value, frame->nesting + 1U);
}

static bool may_write_more(const Machine *machine, const ObjectRule *rule, const Frame *frame) {
    for (uint32_t i = frame->count; i < rule->properties.count; i++)
        if (may_write(machine, rule, frame, i)) return true;
    return may_write_other(machine, rule, frame);
}

static Frame after_key(Frame frame, uint32_t count, uint32_t value) {
    frame.magnitude = 0;
    frame.count = count;
    frame.value = value;
    return in_phase(frame, OBJECT_AFTER_KEY);
}

static void feed_key(Machine *machine, const ObjectRule *rule, Frame frame, Symbol symbol) {
    const Literal *keys = grammar_items(machine->grammar, rule->keys);
    const Property *properties = grammar_items(machine->grammar, rule->properties);
    if (!narrow(machine->grammar, rule->keys, &frame.candidates, symbol)) return;

    for (uint32_t i = frame.candidates.low; i < frame.candidates.high; i++) {
        uint32_t index = keys[i].value;
        if (!may_write(machine, rule, &frame, index)) continue;

        frame = keys[i].text.count == frame.candidates.length
                    ? after_key(frame, index + 1, properties[index].value)
                    : in_phase(frame, OBJECT_IN_KEY);
        keep(machine, &frame);
        return;
    }
}

static void feed_between_members(Machine *machine, const ObjectRule *rule, Frame frame,
                                 Symbol symbol) {
    if (symbol == '}') {
        if (frame.phase != CONTAINER_AFTER_COMMA &&
            next_required(machine, rule, &frame) == rule->properties.count)
            keep_parent(machine, &frame);

    } else if (frame.phase == CONTAINER_AFTER_VALUE) {
        if (symbol == ',' && may_write_more(machine, rule, &frame))
            keep_in_phase(machine, frame, CONTAINER_AFTER_COMMA);

    } else if (symbol == '"') {
        feed_key(machine, rule, frame, symbol);
        if (may_write_other(machine, rule, &frame))
            descend(machine, after_key(frame, rule->properties.count, rule->other_value),
                    rule->other_key, 0, symbol);
    }
}

static void feed_object(Machine *machine, const ObjectRule *rule, Frame frame, Symbol symbol) {
    if (frame.phase == CONTAINER_BEFORE) {
        if (symbol == '{') keep_in_phase(machine, frame, CONTAINER_OPENED);

    } else if (frame.phase == OBJECT_IN_KEY) {
        feed_key(machine, rule, frame, symbol);

    } else if (frame.phase == OBJECT_AFTER_KEY) {
        if (symbol == ':') keep_in_phase(machine, frame, OBJECT_AFTER_COLON);

    } else if (feed_blank(machine, frame, symbol)) {
        return;

    } else if (frame.phase == OBJECT_AFTER_COLON) {
        uint32_t value = frame.value;
        frame.value = 0;
        descend(machine, in_phase(frame, CONTAINER_AFTER_VALUE), value, frame.nesting + 1, symbol);

    } else {
        feed_between_members(machine, rule, frame, symbol);
    }
}

static void follow(Machine *machine, Reading reading, const Frame *frame, Symbol symbol) {
    if (reading == READING_GOES_ON) keep(machine, frame);
    if (reading == READING_ENDS) keep_parent(machine, frame);
    if (reading == READING_ENDED) feed(machine, machine->parents[frame->parent], symbol);
}

static void feed_any_of(Machine *machine, List list, Frame frame, Symbol symbol) {
    const uint32_t *options = grammar_items(machine->grammar, list);

    for (uint32_t i = 0; i < list.count; i++)
        if (fits(machine, options[i], frame.nesting))
            feed(machine, frame_of(options[i], frame.parent, frame.nesting), symbol);
}

static void feed(Machine *machine, Frame frame, Symbol symbol) {
    const Grammar *grammar = machine->grammar;
    const Node *node = &grammar->nodes[frame.node];

    switch (node->kind) {
    case KIND_ANY_OF: feed_any_of(machine, node->options, frame, symbol); break;
    case KIND_UNTIL: feed_until(machine, &node->until, frame, symbol); break;
    case KIND_MARKERS:
    case KIND_LITERALS: feed_literals(machine, node, frame, symbol); break;
    case KIND_OBJECT: feed_object(machine, &node->object, frame, symbol); break;
    case KIND_ARRAY: feed_array(machine, &node->array, frame, symbol); break;
    case KIND_END:
        if (symbol == SYMBOL_END) keep(machine, &frame);
        break;
    case KIND_PAIR:
        descend(machine, frame_of(node->then, frame.parent, 0), node->first, 0, symbol);
        break;
    case KIND_BLANKS:
        feed_blank(machine, frame, symbol);
        feed(machine, machine->parents[frame.parent], symbol);
        break;
    case KIND_STRING:
        follow(machine, read_string(grammar, &node->string, &frame, symbol), &frame, symbol);
        break;
    case KIND_NUMBER:
        follow(machine, read_number(grammar_items(grammar, node->range), &frame, symbol), &frame,
               symbol);
        break;
    }
}

State machine_step(Machine *machine, State state, Symbol symbol) {
    machine->next = (State){state.end, state.end, state.parent_count};
    machine->unseen_nodes = 0;
    for (uint32_t i = state.first; i < state.end; i++) feed(machine, machine->tops[i], symbol);
    return machine->next;
}
