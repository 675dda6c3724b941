/* A map is a hash table from byte strings to array indexes. A zeroed map is empty. */
#ifndef CAIRN_BASE_MAP_H
#define CAIRN_BASE_MAP_H

#include <stdint.h>

#include "base/arena.h"

#define MAP_ABSENT SIZE_MAX

struct map {
    struct map_cell *cells;
    size_t capacity;
    size_t count;
    struct arena keys;
};

/* The index stored under the key, or MAP_ABSENT. */
size_t map_get(const struct map *map, const void *key, size_t size);

/* Add or replace. The key is copied. False when out of memory. */
bool map_put(struct map *map, const void *key, size_t size, size_t index);

void map_free(struct map *map);

#endif
