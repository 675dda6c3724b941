/* Copies that memcpy() alone does slowly. */
#ifndef CAIRN_KERNELS_COPY_H
#define CAIRN_KERNELS_COPY_H

#include <stddef.h>

/* Like memcpy(), for bytes that will not be read soon. It writes past the processor's cache, which
 * saves reading the lines that are about to be overwritten, and leaves other data in the cache. */
void copy_streaming(void *to, const void *from, size_t size);

/* Copy `rows` runs of `width` bytes, whose starts lie a pitch apart. */
void copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
               size_t rows);

#endif
