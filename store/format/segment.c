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
    if (metadata->misses > 0) put_u8(buffer, metadata->misses);
    if (metadata->codec != CODEC_DELTA) return;
    put_u8(buffer, metadata->depth);
    put_hash(buffer, metadata->base.hash);
    put_file(buffer, metadata->base.home);
    put_u64(buffer, metadata->base.iteration);
}

static void get_base(struct reader *reader, struct chunk_metadata *metadata) {
    metadata->depth = get_u8(reader);
    metadata->base.hash = get_hash(reader);
    metadata->base.home = get_file(reader);
    metadata->base.iteration = get_u64(reader);
    reader_require(reader, metadata->depth > 0 && file_is_segment(metadata->base.home));
}

bool chunk_metadata_decode(struct chunk_metadata *metadata, const void *data, size_t size) {
    struct reader reader = reader_of(data, size);
    *metadata = (struct chunk_metadata){.hash = get_hash(&reader)};
    metadata->stored_hash = get_hash(&reader);
    metadata->size = get_u32(&reader);
    metadata->codec = (enum chunk_codec)get_u8(&reader);
    metadata->home = get_file(&reader);
    metadata->iteration = get_u64(&reader);
    if (metadata->codec == CODEC_DELTA) {
        get_base(&reader, metadata);
    } else if (reader_has_more(&reader)) {
        metadata->misses = get_u8(&reader);
        reader_require(&reader, metadata->misses > 0);
    }
    return reader_is_done(&reader) && metadata->size > 0 && metadata->size <= CHUNK_SIZE &&
           metadata->codec <= CODEC_DELTA && file_is_segment(metadata->home);
}

static void append_big_endian(struct key *key, uint64_t number) {
    number = htobe64(number);
    memcpy(key->bytes + key->size, &number, sizeof number);
    key->size += sizeof number;
}

/* A longer name is shortened and given its hash, which makes it one byte longer than any whole one.
 */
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

int chunk_compare_positions(const struct stored_chunk *a, const struct stored_chunk *b) {
    int order = compare_u64((uintptr_t)a->segment, (uintptr_t)b->segment);
    return order != 0 ? order : compare_u64(a->record->offset, b->record->offset);
}

cairn_status chunk_fail(const struct stored_chunk *chunk, const char *fault, cairn_error *error) {
    const struct record *record = chunk->record;
    return fail(error, CAIRN_DAMAGED, "%s is damaged: a chunk of \"%.*s\" at byte %" PRIu64 " %s",
                chunk->segment->path, (int)record->key_size - 1, (const char *)record->key + 1,
                record->offset, fault);
}

cairn_status chunk_check_extent(const struct stored_chunk *chunk, cairn_error *error) {
    const struct chunk_metadata *metadata = &chunk->metadata;
    uint32_t size = chunk->record->size;
    bool possible =
        metadata->codec == CODEC_PLAIN ? size == metadata->size : size <= metadata->size;
    if (possible && blocks_around(chunk_extent(chunk)).size <= CHUNK_ROOM) return CAIRN_OK;
    return chunk_fail(chunk, "has the wrong size", error);
}

cairn_status chunk_read_record(const struct stored_chunk *chunk, enum cache_policy policy,
                               uint8_t *room, const uint8_t **record, cairn_error *error) {
    /* Small chunks are read one after another, which only the kernel's readahead makes fast. */
    enum { WORTH_A_REQUEST = 64 << 10 };
    struct extent blocks = blocks_around(chunk_extent(chunk));
    if (blocks.size < WORTH_A_REQUEST) policy = FILL_CACHE;
    *record = room + (chunk->record->offset - blocks.offset);
    cairn_status status = chunk_check_extent(chunk, error);
    return status == CAIRN_OK ? sealed_read_blocks(chunk->segment, blocks, policy, room, error)
                              : status;
}

static cairn_status compare_hash(const struct stored_chunk *chunk, struct hash found,
                                 cairn_error *error) {
    if (hash_equal(found, chunk->metadata.stored_hash)) return CAIRN_OK;
    return chunk_fail(chunk, "fails its checksum", error);
}

cairn_status chunk_check_record(const struct stored_chunk *chunk, const uint8_t *record,
                                cairn_error *error) {
    return compare_hash(chunk, hash_bytes(record, chunk->record->size), error);
}

cairn_status chunk_decode(const struct stored_chunk *chunk, const uint8_t *record,
                          struct codec **codec, uint8_t *room, const uint8_t **content,
                          cairn_error *error) {
    const struct chunk_metadata *metadata = &chunk->metadata;
    *content = metadata->codec == CODEC_PLAIN ? record : room;
    cairn_status status = chunk_check_record(chunk, record, error);
    if (status != CAIRN_OK || metadata->codec == CODEC_PLAIN) return status;
    if (*codec == NULL) *codec = codec_new(CHUNK_SIZE);
    if (*codec == NULL) return fail_memory(error);
    status = codec_expand(*codec, record, chunk->record->size, room, metadata->size, error);
    if (status == CAIRN_OK && hash_equal(hash_bytes(room, metadata->size), metadata->hash))
        return status;
    return status == CAIRN_NO_MEMORY ? status : chunk_fail(chunk, "does not expand", error);
}

cairn_status chunk_read_in_place(const struct stored_chunk *chunk, uint8_t *content,
                                 cairn_error *error) {
    struct hash found;
    cairn_status status = chunk_check_extent(chunk, error);
    if (status == CAIRN_OK) {
        status = sealed_read(chunk->segment, chunk->record, content, &found, error);
    }
    return status == CAIRN_OK ? compare_hash(chunk, found, error) : status;
}
