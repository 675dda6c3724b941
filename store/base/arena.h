/* An arena holds many allocations that are all freed at once. A zeroed arena is empty. It remembers
 * a failed allocation in `failed`, so a caller that only stores the pointers can check once, at the
 * end. Not thread-safe. */
#ifndef CAIRN_BASE_ARENA_H
#define CAIRN_BASE_ARENA_H

#include <stdbool.h>
#include <stddef.h>

struct arena {
    struct arena_block *blocks;
    bool failed;
};

/* Allocate `count` zeroed items. Returns NULL only when out of memory, even if `count` is 0. */
void *arena_array(struct arena *arena, size_t count, size_t size);
#define arena_new(arena, type, count) ((type *)arena_array(arena, count, sizeof(type)))

void *arena_copy(struct arena *arena, const void *data, size_t size);

/* A copy of `count` items, followed by `more` zeroed ones. */
void *arena_extend(struct arena *arena, const void *items, size_t count, size_t more, size_t size);

/* Copy a string into the arena, with a terminating NUL. arena_string() returns NULL for NULL. */
char *arena_text(struct arena *arena, const char *text, size_t length);
char *arena_string(struct arena *arena, const char *text);

void arena_free(struct arena *arena);

#endif
