#include "s3/xml.h"

#include <expat.h>
#include <limits.h>

#include "s3/text.h"

enum { MAX_DEPTH = 16 };

struct parse {
    struct xml *xml;
    const char *paths[MAX_DEPTH]; /* Of the open elements. Deeper ones are skipped. */
    size_t depth;
    struct buffer text;
};

static void begin_element(void *context, const char *name, const char **attributes) {
    (void)attributes;
    struct parse *parse = context;
    size_t depth = parse->depth++;
    parse->text.size = 0;
    if (depth >= MAX_DEPTH) return;
    parse->paths[depth] =
        arena_format(&parse->xml->arena, "%s%s%s", depth > 0 ? parse->paths[depth - 1] : "",
                     depth > 0 ? "/" : "", name);
}

static void add_text(void *context, const char *text, int length) {
    put_bytes(&((struct parse *)context)->text, text, (size_t)length);
}

static void end_element(void *context, const char *name) {
    (void)name;
    struct parse *parse = context;
    if (--parse->depth >= MAX_DEPTH) return;
    const char *text = parse->text.size > 0 ? (const char *)parse->text.data : "";
    struct xml_element element = {parse->paths[parse->depth],
                                  arena_text(&parse->xml->arena, text, parse->text.size)};
    put_bytes(&parse->xml->elements, &element, sizeof element);
    parse->text.size = 0;
}

void xml_parse(struct xml *xml, const struct buffer *text) {
    /* A server sends white space to keep the connection alive while it works. */
    size_t start = 0;
    while (start < text->size && text->data[start] <= ' ') start++;
    if (start == text->size || text->size > INT_MAX) return;
    XML_Parser parser = XML_ParserCreate(NULL);
    if (parser == NULL) return;
    struct parse parse = {.xml = xml};
    XML_SetUserData(parser, &parse);
    XML_SetElementHandler(parser, begin_element, end_element);
    XML_SetCharacterDataHandler(parser, add_text);
    bool is_whole = XML_Parse(parser, (const char *)text->data + start, (int)(text->size - start),
                              XML_TRUE) == XML_STATUS_OK;
    if (!is_whole || parse.text.failed || xml->arena.failed || xml->elements.failed) xml_free(xml);
    buffer_free(&parse.text);
    XML_ParserFree(parser);
}

void xml_free(struct xml *xml) {
    buffer_free(&xml->elements);
    arena_free(&xml->arena);
    *xml = (struct xml){0};
}

const char *xml_find(const struct xml *xml, const char *path) {
    const struct xml_element *elements = buffer_items(&xml->elements, struct xml_element);
    for (size_t i = 0; i < buffer_count(&xml->elements, struct xml_element); i++) {
        if (strcmp(elements[i].path, path) == 0) return elements[i].text;
    }
    return NULL;
}
