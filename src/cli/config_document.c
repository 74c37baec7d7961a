#include "cli/config_document.h"

#include <strings.h>

#include "base/log.h"
#include "base/yaml_slips.h"

const char *node_text(const yaml_node_t *node) {
    if (node->type != YAML_SCALAR_NODE) return NULL;

    const char *text = (const char *)node->data.scalar.value;
    return strlen(text) == node->data.scalar.length ? text : NULL;
}

bool node_is_word(const yaml_node_t *node, const char *word) {
    return node_text(node) && strcasecmp(node_text(node), word) == 0;
}

bool node_is_null(const yaml_node_t *node) {
    return (node_is_word(node, "") || node_is_word(node, "~") || node_is_word(node, "null")) &&
           node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

void node_check_pasted(const yaml_node_t *node, const char *path) {
    if (!node_text(node) || node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE) return;

    Text value = text_of(node_text(node));
    Text space = text_of(NO_BREAK_SPACE);
    size_t line = node->start_mark.line + 1;

    if (text_starts_with(value, text_of("“")) || text_starts_with(value, text_of("‘")))
        log_warning("%s:%zu: the curly quotes are part of the value; type straight ones", path,
                    line);
    if (text_starts_with(value, space) || text_ends_with(value, space))
        log_warning("%s:%zu: a no-break space is part of the value; remove it", path, line);
}

typedef struct Parse {
    yaml_parser_t parser;
    Text text;
    size_t *line;
} Parse;

static bool load_document(Parse *parse, yaml_document_t *document, Error *err) {
    yaml_parser_t *parser = &parse->parser;
    if (yaml_parser_load(parser, document)) return true;

    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < parser->problem_offset && i < parse->text.length; i++)
            *parse->line += parse->text.data[i] == '\n';
        return usage_error(err, "%s at byte %zu; save the file as UTF-8", parser->problem,
                           parser->problem_offset);
    }

    *parse->line = parser->problem_mark.line + 1;
    const char *slip = yaml_slip_near(parse->text, parse->line);
    if (slip) return usage_error(err, "not valid YAML: %s", slip);

    return usage_error(err, "not valid YAML (%s); check the quotes, and indent with spaces",
                       parser->problem ? parser->problem : "out of memory");
}

static bool check_no_more(Parse *parse, Error *err) {
    yaml_document_t next;
    if (!load_document(parse, &next, err)) return false;

    const yaml_node_t *root = yaml_document_get_root_node(&next);
    bool is_empty = !root || node_is_null(root);
    if (!is_empty) *parse->line = root->start_mark.line + 1;

    yaml_document_delete(&next);
    return is_empty || usage_error(err, "a second document starts here; remove the '---' above it");
}

/* libyaml reads UTF-8 and UTF-16 by their marks, and every kind of line end. */
bool config_document_parse(Text text, yaml_document_t *document, size_t *line, Error *err) {
    Parse parse = {.text = text, .line = line};
    *line = 1;
    CHECK(yaml_parser_initialize(&parse.parser));
    yaml_parser_set_input_string(&parse.parser, (const unsigned char *)text.data, text.length);

    bool is_parsed = load_document(&parse, document, err) && check_no_more(&parse, err);
    yaml_parser_delete(&parse.parser);
    return is_parsed;
}
