/* A digest is a hash of a sequence of numbers and strings, the same on every machine. Ranks compare
 * digests to check that they were given the same arguments. */
#ifndef CAIRN_BASE_DIGEST_H
#define CAIRN_BASE_DIGEST_H

#include <endian.h>
#include <string.h>

#include "base/hash.h"

static inline struct hash digest_of(const char *text) {
    return hash_bytes(text, strlen(text));
}

static inline struct hash digest_number(struct hash digest, uint64_t number) {
    number = htole64(number);
    return hash_chain(digest, &number, sizeof number);
}

/* NULL and the empty string give different digests. */
static inline struct hash digest_text(struct hash digest, const char *text) {
    return hash_chain(digest, text, text != NULL ? strlen(text) + 1 : 0);
}

#endif
