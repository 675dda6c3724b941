#include "history/line.h"

/* The versions between two resident ones are a chain that starts at the first, so the line has
 * those up to some number. */
struct line {
    const struct catalog *catalog;
    uint64_t *ends; /* That number, or 0: first for the chain before all resident versions. */
};

static size_t chain_of(const struct catalog *catalog, const struct version *start) {
    return start != NULL ? catalog_place(catalog, start) + 1 : 0;
}

const struct line *catalog_line(const struct catalog *catalog, struct arena *arena) {
    struct line line = {catalog, arena_new(arena, uint64_t, catalog->version_count + 1)};
    if (line.ends == NULL) return NULL;
    for (uint64_t number = catalog->head; number != 0;) {
        const struct version *start = catalog_at_or_before(catalog, number);
        line.ends[chain_of(catalog, start)] = number;
        number = start != NULL ? start->parent : 0;
    }
    return arena_copy(arena, &line, sizeof line);
}

bool line_has(const struct line *line, uint64_t number) {
    if (line == NULL) return false;
    return number <=
           line->ends[chain_of(line->catalog, catalog_at_or_before(line->catalog, number))];
}
