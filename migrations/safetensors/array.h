/* Growing an array one item at a time. */
#ifndef CAIRN_SAFETENSORS_ARRAY_H
#define CAIRN_SAFETENSORS_ARRAY_H

#include <stdlib.h>

/* Returns `items`, reallocated if needed to hold `count` + 1, or NULL when out of memory. The
 * capacity doubles at each power of two, so it need not be stored. */
static inline void *array_grow(void *items, size_t count, size_t size) {
    if ((count & (count - 1)) != 0) return items;
    return reallocarray(items, count == 0 ? 1 : 2 * count, size);
}

#endif
