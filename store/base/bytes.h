/* Encoding and decoding of fixed-width little-endian data. A buffer is a growing array of bytes, to
 * which the put functions append. A reader is a position in existing bytes, from which the get
 * functions take. Both remember their first failure, so a sequence of calls is checked once. */
#ifndef CAIRN_BASE_BYTES_H
#define CAIRN_BASE_BYTES_H

#include <endian.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"

/* A zeroed buffer is empty. With buffer_items() it also serves as a growing array of structs. */
struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Append `size` uninitialised bytes and return their address, or NULL when out of memory. */
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);

static inline cairn_status buffer_status(const struct buffer *buffer, cairn_error *error) {
    return buffer->failed ? fail_memory(error) : CAIRN_OK;
}

#define buffer_items(buffer, type) ((type *)(void *)(buffer)->data)
#define buffer_count(buffer, type) ((buffer)->size / sizeof(type))

void put_bytes(struct buffer *buffer, const void *data, size_t size);
void put_u8(struct buffer *buffer, unsigned value);
void put_u32(struct buffer *buffer, uint32_t value);
void put_u64(struct buffer *buffer, uint64_t value);
void put_u64s(struct buffer *buffer, const uint64_t *values, size_t count);
void put_f64(struct buffer *buffer, double value);
void put_hash(struct buffer *buffer, struct hash hash);
/* Writes a u32 size, then the string with its NUL. A size of 0 stands for a NULL string. */
void put_text(struct buffer *buffer, const char *text);

/* A reader fails when it is read past its end, or when reader_require() is given a false condition.
 * From then on every get function returns zero. */
struct reader {
    const uint8_t *data;
    size_t left;
    bool failed;
};

static inline struct reader reader_of(const void *data, size_t size) {
    return (struct reader){.data = data, .left = size};
}

static inline bool reader_require(struct reader *reader, bool condition) {
    if (!condition) *reader = (struct reader){.failed = true};
    return condition && !reader->failed;
}

static inline bool reader_has_more(const struct reader *reader) {
    return reader->left > 0;
}

/* Whether the reader consumed exactly all of its bytes, without failing. */
static inline bool reader_is_done(const struct reader *reader) {
    return !reader->failed && reader->left == 0;
}

static inline const uint8_t *get_bytes(struct reader *reader, size_t size) {
    if (!reader_require(reader, size <= reader->left) || size == 0) return reader->data;
    reader->data += size;
    reader->left -= size;
    return reader->data - size;
}

static inline uint64_t get_unsigned(struct reader *reader, size_t width) {
    uint64_t value = 0;
    const uint8_t *bytes = get_bytes(reader, width);
    if (bytes != NULL) memcpy(&value, bytes, width);
    return le64toh(value);
}

static inline uint8_t get_u8(struct reader *reader) {
    return (uint8_t)get_unsigned(reader, 1);
}

static inline uint32_t get_u32(struct reader *reader) {
    return (uint32_t)get_unsigned(reader, 4);
}

static inline uint64_t get_u64(struct reader *reader) {
    return get_unsigned(reader, 8);
}

bool get_bool(struct reader *reader);
void get_u64s(struct reader *reader, uint64_t *values, size_t count);
double get_f64(struct reader *reader);
struct hash get_hash(struct reader *reader);
/* Returns a pointer into the reader's bytes, or NULL if NULL was encoded or the reader has
 * failed. */
const char *get_text(struct reader *reader, size_t longest);
/* Read a u32 count of items. The reader fails unless that many items, of at least `smallest` bytes
 * each, fit in what is left. So a damaged count cannot cause a huge allocation. */
size_t get_count(struct reader *reader, size_t smallest);

#endif
