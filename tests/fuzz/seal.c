/* The input is tried as the body of a seal, and as a whole file whose last hash is made right. */
#include "format/seal.h"

#include "fuzz/fuzz.h"

enum { HASH_BYTES = 16, FOOTER_BYTES = 32, PAGE = 512 };

static void check_extents(const struct seal *seal) {
    uint64_t end = 0;
    for (size_t i = 0; i < seal->chunk_count; i++) {
        REQUIRE(seal->chunks[i].offset >= end);
        REQUIRE(!__builtin_add_overflow(seal->chunks[i].offset, seal->chunks[i].size, &end));
    }
    REQUIRE(end <= seal->length && seal->anchor < seal->length);
    for (size_t i = 0; i < seal->record_count; i++) {
        const struct record *record = &seal->records[i];
        REQUIRE(record->offset <= seal->length && record->size <= seal->length - record->offset);
        REQUIRE(record->key_size > 0 && record->key_size <= LONGEST_KEY);
    }
}

static bool decode_body(uint32_t format, const uint8_t *data, size_t size) {
    struct seal seal = {.format = format};
    struct arena arena = {0};
    cairn_error error;
    bool accepted =
        fuzz_accepted(seal_decode(&seal, &arena, data, size, &error), CAIRN_DAMAGED, &error);
    if (accepted) {
        struct buffer encoded = {0};
        check_extents(&seal);
        seal_encode(&encoded, &seal);
        encoded.size -= FOOTER_BYTES;
        require_same(&encoded, data, size);
    }
    arena_free(&arena);
    return accepted;
}

static struct volume_file *file_with_right_hash(const uint8_t *data, size_t size) {
    if (size < FOOTER_BYTES) return fuzz_file(data, size);
    struct reader footer = reader_of(data + size - FOOTER_BYTES, FOOTER_BYTES);
    uint64_t trailer = (uint64_t)get_u32(&footer) + FOOTER_BYTES;
    if (trailer > size) return fuzz_file(data, size);
    struct buffer bytes = {0};
    put_bytes(&bytes, data, size - HASH_BYTES);
    put_hash(&bytes, hash_bytes(data + size - trailer, trailer - HASH_BYTES));
    struct volume_file *file = fuzz_file(bytes.data, bytes.size);
    buffer_free(&bytes);
    return file;
}

static bool read_file(const uint8_t *data, size_t size) {
    struct seal seal = {0};
    struct arena arena = {0};
    cairn_error error;
    struct volume_file *file = file_with_right_hash(data, size);
    cairn_status status = seal_read(&seal, &arena, file, &error);
    bool accepted = status != CAIRN_UNSUPPORTED && fuzz_accepted(status, CAIRN_DAMAGED, &error);
    if (accepted) {
        struct hash hash;
        check_extents(&seal);
        REQUIRE(seal.length < size);
        REQUIRE(seal_hash_file_tree(&seal, file, &hash, &error) == CAIRN_OK);
    }
    arena_free(&arena);
    return accepted;
}

bool fuzz_one(const uint8_t *data, size_t size) {
    bool is_body = decode_body(1, data, size);
    is_body |= decode_body(2, data, size);
    return read_file(data, size) || is_body;
}

void fuzz_seeds(fuzz_offer *offer) {
    static const uint8_t pages[4 * PAGE];
    struct seal seal = seal_new((struct file_label){.file = {1, 0, FILE_SEGMENT}}, PAGE);
    seal.length = sizeof pages;
    seal.anchor = 40;
    seal.chunks = (struct extent[]){{PAGE + 16, 600}, {3 * PAGE + 16, 100}};
    seal.chunk_count = 2;

    seal.records = (struct record[]){{(const uint8_t *)"cw", NULL, PAGE + 16, 600, 2},
                                     {(const uint8_t *)"fw", pages, 100, 58, 2}};
    seal.record_count = 2;

    for (seal.format = 1; seal.format <= FORMAT_VERSION; seal.format++) {
        struct buffer file = {0};
        put_bytes(&file, pages, sizeof pages);
        seal_encode(&file, &seal);
        offer(file.data + sizeof pages, file.size - sizeof pages - FOOTER_BYTES);
        offer_buffer(offer, &file);
    }
}
