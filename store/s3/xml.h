/* A server's XML reply, as a flat list of elements in the order in which they end. An element's
 * path names it and its ancestors, such as "ListBucketResult/Contents/Key". */
#ifndef CAIRN_S3_XML_H
#define CAIRN_S3_XML_H

#include "base/arena.h"
#include "base/bytes.h"

struct xml_element {
    const char *path;
    const char *text;
};

/* Zero is empty. */
struct xml {
    struct arena arena;
    struct buffer elements; /* Of struct xml_element. */
};

/* `xml` is left empty unless the text is one whole, well-formed document. */
void xml_parse(struct xml *xml, const struct buffer *text);
void xml_free(struct xml *xml);

/* The text of the first element with that path, or NULL. */
const char *xml_find(const struct xml *xml, const char *path);

#endif
