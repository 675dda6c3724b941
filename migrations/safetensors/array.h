#ifndef CAIRN_SAFETENSORS_ARRAY_H
#define CAIRN_SAFETENSORS_ARRAY_H

#include <stdlib.h>

/* `items`, with room for one more than `count`, or NULL. Room doubles at each power of two, so
 * an array that only grows this way needs no record of its capacity. */
static inline void *array_grow(void *items, size_t count, size_t size) {
    if ((count & (count - 1)) != 0) return items;
    return reallocarray(items, count == 0 ? 1 : 2 * count, size);
}

#endif
