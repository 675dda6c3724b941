/* A record is a key and its value in a sealed file. The first byte of the key gives its kind. */
#ifndef CAIRN_FORMAT_RECORD_H
#define CAIRN_FORMAT_RECORD_H

#include <stddef.h>
#include <stdint.h>

enum record_kind { RECORD_CHUNK = 'c', RECORD_DOCUMENT = 'd', RECORD_METADATA = 'f' };

struct key {
    size_t size;
    uint8_t bytes[511]; /* LMDB's limit. */
};

/* A record of a file that is open for reading. */
struct record {
    const uint8_t *key;
    const uint8_t *data; /* NULL for a chunk, which stays in the file until it is read. */
    uint64_t offset;
    uint32_t size;
    uint32_t key_size;
};

#endif
