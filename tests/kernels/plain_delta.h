/* A decoder of deltas written from docs/format.md, a byte at a time and with none of the engine. */
#ifndef TESTS_KERNELS_PLAIN_DELTA_H
#define TESTS_KERNELS_PLAIN_DELTA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* False if the delta is malformed, and `chunk` is then undefined. */
bool plain_delta_apply(const uint8_t *delta, size_t length, uint8_t *chunk, size_t size);

#endif
