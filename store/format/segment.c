#include "format/segment.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/codec.h"

void chunk_metadata_encode(struct buffer *buffer, const struct chunk_metadata *metadata) {
    put_hash(buffer, metadata->hash);
    put_hash(buffer, metadata->stored_hash);
    put_u32(buffer, metadata->size);
    put_u8(buffer, metadata->codec);
    put_file(buffer, metadata->home);
    put_u64(buffer, metadata->iteration);
}

bool chunk_metadata_decode(struct chunk_metadata *metadata, const void *data, size_t size) {
    struct reader reader = reader_of(data, size);
    metadata->hash = get_hash(&reader);
    metadata->stored_hash = get_hash(&reader);
    metadata->size = get_u32(&reader);
    metadata->codec = (enum chunk_codec)get_u8(&reader);
    metadata->home = get_file(&reader);
    metadata->iteration = get_u64(&reader);
    return reader_is_done(&reader) && metadata->size > 0 && metadata->size <= CHUNK_SIZE &&
           metadata->codec <= CODEC_ZSTD && file_is_segment(metadata->home);
}

static void append_big_endian(struct key *key, uint64_t number) {
    number = htobe64(number);
    memcpy(key->bytes + key->size, &number, sizeof number);
    key->size += sizeof number;
}

/* A longer name is cut and given its hash, which makes it one byte longer than any whole one. */
static void append_name(struct key *key, const char *name) {
    enum { LONGEST_WHOLE = 200, HEX_DIGITS = 32 };
    char *at = (char *)key->bytes + key->size;
    size_t length = strlen(name);
    if (length <= LONGEST_WHOLE) {
        memcpy(at, name, length + 1);
    } else {
        struct hash hash = hash_bytes(name, length);
        length = LONGEST_WHOLE + 1;
        (void)snprintf(at, length + 1, "%.*s#%016" PRIx64 "%016" PRIx64, LONGEST_WHOLE - HEX_DIGITS,
                       name, hash.high, hash.low);
    }
    key->size += length + 1;
}

void chunk_key(struct key *key, enum record_kind kind, struct chunk chunk, uint64_t iteration) {
    const struct tensor_spec *spec = &chunk.tensor->spec;
    key->bytes[0] = (uint8_t)kind;
    key->size = 1;
    append_name(key, spec->name);
    for (int axis = 0; axis < spec->ndim; axis++)
        append_big_endian(key, chunk.shard->corners[axis]);
    append_big_endian(key, iteration);
    append_big_endian(key, chunk.number);
    if (spec->sharing == CAIRN_PER_RANK) append_big_endian(key, chunk.shard->owner);
}

void chunk_reader_free(struct chunk_reader *reader) {
    codec_free(reader->codec);
    free(reader->packed);
    *reader = (struct chunk_reader){0};
}

static cairn_status fail_chunk(const struct stored_chunk *chunk, const char *fault,
                               cairn_error *error) {
    const struct record *record = chunk->record;
    return fail(error, CAIRN_DAMAGED, "%s is damaged: a chunk of \"%.*s\" at byte %" PRIu64 " %s",
                chunk->segment->path, (int)record->key_size - 1, (const char *)record->key + 1,
                record->offset, fault);
}

cairn_status chunk_read_stored(const struct stored_chunk *chunk, void *data, cairn_error *error) {
    const struct chunk_metadata *metadata = &chunk->metadata;
    uint32_t size = chunk->record->size;
    if (size > metadata->size || (metadata->codec == CODEC_PLAIN && size != metadata->size)) {
        return fail_chunk(chunk, "has the wrong size", error);
    }
    struct hash hash;
    cairn_status status = sealed_read(chunk->segment, chunk->record, data, &hash, error);
    if (status != CAIRN_OK || hash_equal(hash, metadata->stored_hash)) return status;
    return fail_chunk(chunk, "fails its checksum", error);
}

cairn_status chunk_read(const struct stored_chunk *chunk, struct chunk_reader *reader, void *data,
                        cairn_error *error) {
    const struct chunk_metadata *metadata = &chunk->metadata;
    if (metadata->codec == CODEC_PLAIN) return chunk_read_stored(chunk, data, error);
    if (reader->codec == NULL) reader->codec = codec_new(CHUNK_SIZE);
    if (reader->packed == NULL) reader->packed = malloc(CHUNK_SIZE);
    if (reader->codec == NULL || reader->packed == NULL) return fail_memory(error);

    cairn_status status = chunk_read_stored(chunk, reader->packed, error);
    if (status != CAIRN_OK) return status;
    status = codec_expand(reader->codec, reader->packed, chunk->record->size, data, metadata->size,
                          error);
    if (status == CAIRN_OK && hash_equal(hash_bytes(data, metadata->size), metadata->hash))
        return status;
    return status == CAIRN_NO_MEMORY ? status : fail_chunk(chunk, "does not expand", error);
}

bool chunk_equals(const struct stored_chunk *chunk, struct chunk_reader *reader,
                  const void *content, void *room) {
    cairn_error ignored;
    /* For a plain chunk the comparison is check enough. */
    bool plain =
        chunk->metadata.codec == CODEC_PLAIN && chunk->record->size == chunk->metadata.size;
    cairn_status status = plain ? sealed_read(chunk->segment, chunk->record, room, NULL, &ignored)
                                : chunk_read(chunk, reader, room, &ignored);
    return status == CAIRN_OK && memcmp(room, content, chunk->metadata.size) == 0;
}
