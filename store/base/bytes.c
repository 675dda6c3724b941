#include "base/bytes.h"

#include <stdlib.h>

void *buffer_extend(struct buffer *buffer, size_t size) {
    if (buffer->failed || size > SIZE_MAX / 4 - buffer->size) {
        buffer->failed = true;
        return NULL;
    }
    if (buffer->data == NULL || size > buffer->capacity - buffer->size) {
        size_t capacity = buffer->capacity > 0 ? 2 * buffer->capacity : 128;
        if (capacity < buffer->size + size) capacity = buffer->size + size;
        uint8_t *data = realloc(buffer->data, capacity);
        if (data == NULL) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

void buffer_free(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void put_bytes(struct buffer *buffer, const void *data, size_t size) {
    void *room = size > 0 ? buffer_extend(buffer, size) : NULL;
    if (room != NULL) memcpy(room, data, size);
}

static void put_unsigned(struct buffer *buffer, uint64_t value, size_t width) {
    value = htole64(value);
    put_bytes(buffer, &value, width);
}

void put_u8(struct buffer *buffer, unsigned value) {
    put_unsigned(buffer, value, 1);
}

void put_u32(struct buffer *buffer, uint32_t value) {
    put_unsigned(buffer, value, 4);
}

void put_u64(struct buffer *buffer, uint64_t value) {
    put_unsigned(buffer, value, 8);
}

void put_u64s(struct buffer *buffer, const uint64_t *values, size_t count) {
    for (size_t i = 0; i < count; i++) put_u64(buffer, values[i]);
}

void put_f64(struct buffer *buffer, double value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    put_u64(buffer, bits);
}

void put_hash(struct buffer *buffer, struct hash hash) {
    put_u64(buffer, hash.low);
    put_u64(buffer, hash.high);
}

void put_text(struct buffer *buffer, const char *text) {
    size_t size = text != NULL ? strlen(text) + 1 : 0;
    put_u32(buffer, (uint32_t)size);
    put_bytes(buffer, text, size);
}

bool get_bool(struct reader *reader) {
    uint8_t value = get_u8(reader);
    return reader_require(reader, value <= 1) && value == 1;
}

void get_u64s(struct reader *reader, uint64_t *values, size_t count) {
    for (size_t i = 0; i < count; i++) values[i] = get_u64(reader);
}

double get_f64(struct reader *reader) {
    uint64_t bits = get_u64(reader);
    double value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

struct hash get_hash(struct reader *reader) {
    struct hash hash;
    hash.low = get_u64(reader);
    hash.high = get_u64(reader);
    return hash;
}

const char *get_text(struct reader *reader, size_t longest) {
    size_t size = get_u32(reader);
    if (size == 0 || !reader_require(reader, size - 1 <= longest)) return NULL;
    const char *text = (const char *)get_bytes(reader, size);
    return reader_require(reader, text != NULL && strnlen(text, size) == size - 1) ? text : NULL;
}

size_t get_count(struct reader *reader, size_t smallest) {
    size_t count = get_u32(reader);
    return reader_require(reader, count <= reader->left / smallest) ? count : 0;
}
