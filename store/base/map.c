#include "base/map.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

struct map_cell {
    const void *key; /* NULL in a free cell. */
    size_t size;
    size_t index;
    uint64_t hash;
};

/* The cell that holds the key, or the free one where it belongs. */
static struct map_cell *probe(const struct map *map, const void *key, size_t size, uint64_t hash) {
    for (size_t at = hash;; at++) {
        struct map_cell *cell = &map->cells[at & (map->capacity - 1)];
        if (cell->key == NULL) return cell;
        if (cell->hash == hash && cell->size == size && memcmp(cell->key, key, size) == 0) {
            return cell;
        }
    }
}

static bool grow(struct map *map) {
    struct map wider = {.capacity = map->capacity > 0 ? 2 * map->capacity : 16};
    wider.cells = calloc(wider.capacity, sizeof *wider.cells);
    if (wider.cells == NULL) return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const struct map_cell *cell = &map->cells[i];
        if (cell->key != NULL) *probe(&wider, cell->key, cell->size, cell->hash) = *cell;
    }
    free(map->cells);
    map->cells = wider.cells;
    map->capacity = wider.capacity;
    return true;
}

size_t map_get(const struct map *map, const void *key, size_t size) {
    if (map->count == 0) return MAP_ABSENT;
    const struct map_cell *cell = probe(map, key, size, hash_bytes(key, size).low);
    return cell->key != NULL ? cell->index : MAP_ABSENT;
}

bool map_put(struct map *map, const void *key, size_t size, size_t index) {
    if (2 * map->count >= map->capacity && !grow(map)) return false;
    uint64_t hash = hash_bytes(key, size).low;
    struct map_cell *cell = probe(map, key, size, hash);
    if (cell->key == NULL) {
        cell->key = arena_copy(&map->keys, key, size);
        if (cell->key == NULL) return false;
        map->count++;
    }
    *cell = (struct map_cell){cell->key, size, index, hash};
    return true;
}

void map_free(struct map *map) {
    free(map->cells);
    arena_free(&map->keys);
    *map = (struct map){0};
}
