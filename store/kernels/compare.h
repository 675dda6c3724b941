/* Finding the bytes in which two buffers differ. A mask covers one block of 64 bytes, and its bit k
 * is set if they differ in the block's byte k. */
#ifndef CAIRN_KERNELS_COMPARE_H
#define CAIRN_KERNELS_COMPARE_H

#include <stddef.h>
#include <stdint.h>

enum { COMPARE_BLOCK = 64 };

/* Write a mask for each block, of which the last may be short. */
void compare_bytes(uint64_t *masks, const uint8_t *a, const uint8_t *b, size_t size);

/* The implementations, for whole blocks. base/cpu.h says when the second may run. */
void compare_blocks_portable(uint64_t *masks, const uint8_t *a, const uint8_t *b, size_t blocks);
void compare_blocks_avx2(uint64_t *masks, const uint8_t *a, const uint8_t *b, size_t blocks);

#endif
