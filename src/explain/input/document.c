#include "explain/input/document.h"

#include "base/scan.h"
#include "base/yaml_slips.h"
#include "explain/input/paste.h"
#include "explain/input/shell.h"

#define DOCUMENT_BYTES_MAX MIB
#define EVENTS_MAX 20000
#define DEPTH_MAX 32
#define STEPS_MAX 100000

/* libyaml's messages are fixed, and quote nothing of the input. */
static bool fail_to_parse(const yaml_parser_t *parser, Text text, size_t first_line, Error *err) {
    size_t line = parser->problem_mark.line + 1;
    const char *slip = yaml_slip_near(text, &line);
    if (slip)
        return fail(err, "line %zu of the compose file is not valid YAML: %s",
                    first_line + line - 1, slip);

    return fail(err, "line %zu of the compose file is not valid YAML (%s); mend it and try again",
                first_line + parser->problem_mark.line,
                parser->problem ? parser->problem : "out of memory");
}

static bool fail_for_size(Error *err) {
    return fail(err, "the compose file is too large or too deeply nested; "
                     "pass only the services that use the GPU");
}

/* libyaml's loader takes quadratic time over deep nesting and over many anchors. */
static bool check_size(yaml_parser_t *parser, Text text, size_t first_line, Error *err) {
    size_t depth = 0;

    for (size_t count = 0; count < EVENTS_MAX && depth <= DEPTH_MAX; count++) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event)) return fail_to_parse(parser, text, first_line, err);
        yaml_event_type_t type = event.type;
        yaml_event_delete(&event);

        if (type == YAML_DOCUMENT_END_EVENT || type == YAML_STREAM_END_EVENT) return true;
        depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
        depth -= type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;
    }
    return fail_for_size(err);
}

static void start_parser(yaml_parser_t *parser, Text text) {
    CHECK(yaml_parser_initialize(parser));
    yaml_parser_set_input_string(parser, (const unsigned char *)text.data, text.length);
}

bool document_open(Document *document, Reader *reader, Text text, size_t first_line, Error *err) {
    if (text.length > DOCUMENT_BYTES_MAX) return fail_for_size(err);
    *document = (Document){.reader = reader};

    yaml_parser_t parser;
    start_parser(&parser, text);
    bool ok = check_size(&parser, text, first_line, err);
    yaml_parser_delete(&parser);
    if (!ok) return false;

    start_parser(&parser, text);
    ok =
        yaml_parser_load(&parser, &document->yaml) || fail_to_parse(&parser, text, first_line, err);
    yaml_parser_delete(&parser);
    return ok;
}

void document_close(Document *document) {
    yaml_document_delete(&document->yaml);
}

const yaml_node_t *document_root(Document *document) {
    return yaml_document_get_root_node(&document->yaml);
}

static Text scalar_text(const yaml_node_t *node) {
    if (!node || node->type != YAML_SCALAR_NODE) return text_of("");
    return (Text){(const char *)node->data.scalar.value, node->data.scalar.length};
}

static bool take_step(Document *document, size_t depth) {
    if (++document->steps > STEPS_MAX || depth > DEPTH_MAX) document->reader->overflowed = true;
    return !document->reader->overflowed;
}

static void add_member(Document *document, Text key, const yaml_node_t *value,
                       DocumentMembers *out) {
    for (size_t i = 0; i < out->count; i++)
        if (text_equals(out->items[i].key, key)) return;

    if (out->count == DOCUMENT_MEMBERS_MAX || key.length > KIB) {
        document->reader->overflowed = true;
        return;
    }
    out->items[out->count].key = key;
    out->items[out->count++].value = value;
}

static void add_members(Document *document, const yaml_node_t *node, size_t depth,
                        DocumentMembers *out) {
    if (!node || !take_step(document, depth)) return;

    for (size_t i = 0; depth > 0 && document_item(document, node, i); i++)
        add_members(document, document_item(document, node, i), depth + 1, out);
    if (node->type != YAML_MAPPING_NODE) return;

    /* A mapping's own members prevail over those it merges, wherever the merge key is. */
    for (int merging = 0; merging < 2; merging++) {
        const yaml_node_pair_t *pair = node->data.mapping.pairs.start;

        for (; pair < node->data.mapping.pairs.top && take_step(document, depth); pair++) {
            Text key = scalar_text(yaml_document_get_node(&document->yaml, pair->key));
            const yaml_node_t *value = yaml_document_get_node(&document->yaml, pair->value);

            if (text_is(key, "<<") != merging) continue;
            if (merging)
                add_members(document, value, depth + 1, out);
            else
                add_member(document, key, value, out);
        }
    }
}

void document_add_members(Document *document, const yaml_node_t *mapping, DocumentMembers *out) {
    add_members(document, mapping, 0, out);
}

const yaml_node_t *document_member(const DocumentMembers *members, const char *key) {
    for (size_t i = 0; i < members->count; i++)
        if (text_is(members->items[i].key, key)) return members->items[i].value;
    return NULL;
}

const yaml_node_t *document_get(Document *document, const yaml_node_t *mapping, const char *key) {
    DocumentMembers members = {0};
    document_add_members(document, mapping, &members);
    return document_member(&members, key);
}

const yaml_node_t *document_item(Document *document, const yaml_node_t *sequence, size_t index) {
    if (!sequence || sequence->type != YAML_SEQUENCE_NODE || document->reader->overflowed)
        return NULL;

    const yaml_node_item_t *items = sequence->data.sequence.items.start;
    if (index >= (size_t)(sequence->data.sequence.items.top - items)) return NULL;
    return yaml_document_get_node(&document->yaml, items[index]);
}

const char *document_string(Document *document, const yaml_node_t *node) {
    if (!node || node->type != YAML_SCALAR_NODE) return NULL;

    Text text = scalar_text(node);
    bool is_plain = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (is_plain && (text.length == 0 || text_is_listed(text, "~ null"))) return NULL;

    /* YAML's escapes can spell control characters. */
    return shell_interpolate(document->reader, paste_clean(document->reader, text));
}
