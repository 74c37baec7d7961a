/* config_document.h: a config file as one YAML document, and what its nodes hold. */
#ifndef SNUG_CLI_CONFIG_DOCUMENT_H
#define SNUG_CLI_CONFIG_DOCUMENT_H

#include <yaml.h>

#include "base/error.h"
#include "base/text.h"

/* NULL for a list or a mapping, and for text that a NUL would cut short. */
const char *node_text(const yaml_node_t *node);

/* In any letter case. */
bool node_is_word(const yaml_node_t *node, const char *word);

bool node_is_null(const yaml_node_t *node);

/* Warns of a value that holds what a word processor or a web page put around it. */
void node_check_pasted(const yaml_node_t *node, const char *path);

/* Delete the document either way. A failure sets `*line`, from 1, where it has one. */
bool config_document_parse(Text text, yaml_document_t *document, size_t *line, Error *err);

#endif
