#include "base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_BLOCK = 4096, LARGEST_SHARED_BLOCK = 1 << 20 };

struct arena_block {
    struct arena_block *next;
    size_t used;
    size_t capacity;
    alignas(max_align_t) unsigned char data[];
};

static struct arena_block *add_block(struct arena *arena, size_t bytes) {
    struct arena_block *current = arena->blocks;
    size_t capacity = current != NULL ? 2 * current->capacity : FIRST_BLOCK;
    if (capacity > LARGEST_SHARED_BLOCK) capacity = LARGEST_SHARED_BLOCK;
    bool alone = bytes > capacity / 4;
    if (alone) capacity = bytes;

    struct arena_block *block = calloc(1, sizeof *block + capacity);
    if (block == NULL) return NULL;
    block->capacity = capacity;
    /* A large array gets a block of its own. That block goes second in the list, so that later
     * allocations still use the free space in the first. */
    struct arena_block **link = alone && current != NULL ? &current->next : &arena->blocks;
    block->next = *link;
    *link = block;
    return block;
}

void *arena_array(struct arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    struct arena_block *block = NULL;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes < SIZE_MAX / 2) {
        bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
        block = arena->blocks;
        if (block == NULL || block->capacity - block->used < bytes) block = add_block(arena, bytes);
    }
    if (block == NULL) {
        arena->failed = true;
        return NULL;
    }
    block->used += bytes;
    return block->data + block->used - bytes;
}

void *arena_extend(struct arena *arena, const void *items, size_t count, size_t more, size_t size) {
    void *wider = arena_array(arena, count + more, size);
    if (wider != NULL && count > 0) memcpy(wider, items, count * size);
    return wider;
}

void *arena_copy(struct arena *arena, const void *data, size_t size) {
    return arena_extend(arena, data, size, 0, 1);
}

char *arena_text(struct arena *arena, const char *text, size_t length) {
    return arena_extend(arena, text, length, 1, 1);
}

char *arena_string(struct arena *arena, const char *text) {
    return text != NULL ? arena_text(arena, text, strlen(text)) : NULL;
}

void arena_free(struct arena *arena) {
    struct arena_block *block = arena->blocks;
    *arena = (struct arena){0};
    while (block != NULL) {
        struct arena_block *next = block->next;
        free(block);
        block = next;
    }
}
