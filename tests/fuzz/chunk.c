/* A chunk's metadata, then its record, which is read with both of its hashes made right. */
#include <stdlib.h>

#include "format/segment.h"
#include "fuzz/fuzz.h"
#include "kernels/codec.h"

/* Without the fields for deltas, which delta.c covers. */
enum { CHUNK_METADATA_BYTES = 58 };

static struct codec *shared_codec;

static struct codec *codec(void) {
    if (shared_codec == NULL) shared_codec = codec_new(CHUNK_SIZE);
    return shared_codec;
}

static bool read_record(struct chunk_metadata metadata, const uint8_t *data, size_t size) {
    cairn_error error;
    uint8_t *content = malloc(metadata.size);
    REQUIRE(content != NULL);
    metadata.hash = metadata.stored_hash = hash_bytes(data, size);
    if (metadata.codec == CODEC_ZSTD &&
        fuzz_accepted(codec_expand(codec(), data, size, content, metadata.size, &error),
                      CAIRN_DAMAGED, &error))
        metadata.hash = hash_bytes(content, metadata.size);

    struct sealed_file segment = {.path = "segment"};
    struct record record = {(const uint8_t *)"cw", .key_size = 3, .size = (uint32_t)size};
    struct stored_chunk chunk = {metadata, &segment, &record};
    memset(content, 0x55, metadata.size);
    const uint8_t *found = NULL;
    cairn_status status = chunk_check_extent(&chunk, &error);
    if (status == CAIRN_OK)
        status = chunk_decode(&chunk, data, &shared_codec, content, &found, &error);
    bool accepted = fuzz_accepted(status, CAIRN_DAMAGED, &error);
    REQUIRE(!accepted || hash_equal(hash_bytes(found, metadata.size), metadata.hash));
    free(content);
    return accepted;
}

bool fuzz_one(const uint8_t *data, size_t size) {
    struct chunk_metadata metadata;
    if (size < CHUNK_METADATA_BYTES ||
        !chunk_metadata_decode(&metadata, data, CHUNK_METADATA_BYTES))
        return false;
    struct buffer encoded = {0};
    chunk_metadata_encode(&encoded, &metadata);
    require_same(&encoded, data, CHUNK_METADATA_BYTES);
    return read_record(metadata, data + CHUNK_METADATA_BYTES, size - CHUNK_METADATA_BYTES);
}

static void offer_chunk(fuzz_offer *offer, enum chunk_codec kind, size_t size, const void *record,
                        size_t record_size) {
    struct buffer input = {0};
    struct chunk_metadata metadata = {
        .size = (uint32_t)size, .codec = kind, .home.kind = FILE_SEGMENT};
    chunk_metadata_encode(&input, &metadata);
    put_bytes(&input, record, record_size);
    offer_buffer(offer, &input);
}

void fuzz_seeds(fuzz_offer *offer) {
    float numbers[256];
    uint8_t packed[sizeof numbers];
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) numbers[i] = 1 / (float)(i + 9);
    offer_chunk(offer, CODEC_PLAIN, 16, numbers, 16);
    for (unsigned word = 1; word <= 8; word *= 2) {
        size_t size = codec_compress(codec(), word, numbers, sizeof numbers, packed);
        if (size > 0) offer_chunk(offer, CODEC_ZSTD, sizeof numbers, packed, size);
    }
}
