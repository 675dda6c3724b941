/* A hash built up from several things, the same on every machine. */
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

/* NULL differs from the empty text. */
static inline struct hash digest_text(struct hash digest, const char *text) {
    return hash_chain(digest, text, text != NULL ? strlen(text) + 1 : 0);
}

#endif
