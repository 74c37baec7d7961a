/* document.h: a YAML document, with merge keys, that no input can make slow or large.
 * Aliases are never expanded. Every function takes NULL for a node that is missing. */
#ifndef SNUG_EXPLAIN_INPUT_DOCUMENT_H
#define SNUG_EXPLAIN_INPUT_DOCUMENT_H

#include <yaml.h>

#include "explain/input/reader.h"

typedef struct Document {
    Reader *reader;
    yaml_document_t yaml;
    size_t steps; /* Spent on merges, which can nest without end. */
} Document;

#define DOCUMENT_MEMBERS_MAX 256

typedef struct DocumentMembers {
    struct {
        Text key;
        const yaml_node_t *value;
    } items[DOCUMENT_MEMBERS_MAX];
    size_t count;
} DocumentMembers;

/* `first_line` is the number of the text's first line, for messages. */
bool document_open(Document *document, Reader *reader, Text text, size_t first_line, Error *err);
void document_close(Document *document);

const yaml_node_t *document_root(Document *document);

/* Adds the members of a mapping, and of those it merges, whose keys `out` does not have yet. */
void document_add_members(Document *document, const yaml_node_t *mapping, DocumentMembers *out);

const yaml_node_t *document_member(const DocumentMembers *members, const char *key);
const yaml_node_t *document_get(Document *document, const yaml_node_t *mapping, const char *key);

/* NULL past the end, and for what is not a sequence. */
const yaml_node_t *document_item(Document *document, const yaml_node_t *sequence, size_t index);

/* With variables filled in. NULL for null, and for what is not a scalar. */
const char *document_string(Document *document, const yaml_node_t *node);

#endif
