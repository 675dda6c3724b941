#include "kernels/compare.h"

#include <endian.h>
#include <string.h>

#include "base/cpu.h"

/* Bit k of the result is set if byte k is not zero. */
static uint64_t nonzero_bytes(uint64_t bytes) {
    const uint64_t low_bits = UINT64_C(0x7f7f7f7f7f7f7f7f);
    uint64_t top_bits = (((bytes & low_bits) + low_bits) | bytes) & ~low_bits;
    /* The product has each byte's top bit in its own top byte. */
    return top_bits * UINT64_C(0x0002040810204081) >> 56;
}

void compare_blocks_portable(uint64_t *masks, const uint8_t *a, const uint8_t *b, size_t blocks) {
    for (size_t i = 0; i < blocks; i++, a += COMPARE_BLOCK, b += COMPARE_BLOCK) {
        uint64_t mask = 0;
        for (unsigned at = 0; at < COMPARE_BLOCK; at += sizeof(uint64_t)) {
            uint64_t one;
            uint64_t other;
            memcpy(&one, a + at, sizeof one);
            memcpy(&other, b + at, sizeof other);
            mask |= nonzero_bytes(le64toh(one ^ other)) << at;
        }
        masks[i] = mask;
    }
}

static void compare_blocks(uint64_t *masks, const uint8_t *a, const uint8_t *b, size_t blocks) {
#ifdef __x86_64__
    if (cpu_has_avx2()) {
        compare_blocks_avx2(masks, a, b, blocks);
        return;
    }
#endif
    compare_blocks_portable(masks, a, b, blocks);
}

void compare_bytes(uint64_t *masks, const uint8_t *a, const uint8_t *b, size_t size) {
    size_t blocks = size / COMPARE_BLOCK;
    compare_blocks(masks, a, b, blocks);
    if (size % COMPARE_BLOCK == 0) return;
    masks[blocks] = 0;
    for (size_t at = blocks * COMPARE_BLOCK; at < size; at++)
        masks[blocks] |= (uint64_t)(a[at] != b[at]) << at % COMPARE_BLOCK;
}
