/* Many allocations that are freed at once. An arena remembers a failure, so that code which only
 * stores the pointers it gets can check once, at the end. */
#ifndef CAIRN_BASE_ARENA_H
#define CAIRN_BASE_ARENA_H

#include <stdbool.h>
#include <stddef.h>

struct arena {
    struct arena_block *blocks;
    bool failed;
};

/* Zeroed, and not NULL for a count of 0. NULL when out of memory. */
void *arena_array(struct arena *arena, size_t count, size_t size);
#define arena_new(arena, type, count) ((type *)arena_array(arena, count, sizeof(type)))

void *arena_copy(struct arena *arena, const void *data, size_t size);

/* A copy of `count` items, followed by `more` zeroed ones. */
void *arena_extend(struct arena *arena, const void *items, size_t count, size_t more, size_t size);

/* A copy with a NUL after it. arena_string() gives NULL for NULL. */
char *arena_text(struct arena *arena, const char *text, size_t length);
char *arena_string(struct arena *arena, const char *text);

void arena_free(struct arena *arena);

#endif
