/* Copying bytes that will not be read soon. */
#ifndef CAIRN_KERNELS_STREAM_COPY_H
#define CAIRN_KERNELS_STREAM_COPY_H

#include <stddef.h>

/* Like memcpy(), but past the cache where the processor can. That saves reading the lines that are
 * about to be overwritten, and leaves the trainer's data in the cache. */
void stream_copy(void *to, const void *from, size_t size);

#endif
