/* The head's line is the head and its ancestors, resident or not (see page.h). */
#ifndef CAIRN_HISTORY_LINE_H
#define CAIRN_HISTORY_LINE_H

#include "history/catalog.h"

struct line;

/* Valid while the catalog has the same head and resident versions. NULL when out of memory. */
const struct line *catalog_line(const struct catalog *catalog, struct arena *arena);

/* False if `line` is NULL. */
bool line_has(const struct line *line, uint64_t number);

#endif
