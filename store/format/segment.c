#include "format/segment.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/codec.h"

void facts_encode(struct buffer *buffer, const struct facts *facts) {
    put_hash(buffer, facts->hash);
    put_hash(buffer, facts->stored_hash);
    put_u32(buffer, facts->size);
    put_u8(buffer, facts->codec);
    put_file(buffer, facts->home);
    put_u64(buffer, facts->iteration);
}

bool facts_decode(struct facts *facts, const void *data, size_t size) {
    struct reader reader = reader_of(data, size);
    facts->hash = get_hash(&reader);
    facts->stored_hash = get_hash(&reader);
    facts->size = get_u32(&reader);
    facts->codec = (enum chunk_codec)get_u8(&reader);
    facts->home = get_file(&reader);
    facts->iteration = get_u64(&reader);
    return reader_is_done(&reader) && facts->size > 0 && facts->size <= CHUNK_SIZE &&
           facts->codec <= CODEC_ZSTD && file_is_segment(facts->home);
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
    const struct form *form = &chunk.tensor->form;
    key->bytes[0] = (uint8_t)kind;
    key->size = 1;
    append_name(key, form->name);
    for (int axis = 0; axis < form->ndim; axis++)
        append_big_endian(key, chunk.shard->corners[axis]);
    append_big_endian(key, iteration);
    append_big_endian(key, chunk.number);
    if (form->sharing == CAIRN_PER_RANK) append_big_endian(key, chunk.shard->owner);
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
    const struct facts *facts = &chunk->facts;
    uint32_t size = chunk->record->size;
    if (size > facts->size || (facts->codec == CODEC_PLAIN && size != facts->size)) {
        return fail_chunk(chunk, "has the wrong size", error);
    }
    struct hash hash;
    cairn_status status = sealed_read(chunk->segment, chunk->record, data, &hash, error);
    if (status != CAIRN_OK || hash_equal(hash, facts->stored_hash)) return status;
    return fail_chunk(chunk, "fails its checksum", error);
}

cairn_status chunk_read(const struct stored_chunk *chunk, struct chunk_reader *reader, void *data,
                        cairn_error *error) {
    const struct facts *facts = &chunk->facts;
    if (facts->codec == CODEC_PLAIN) return chunk_read_stored(chunk, data, error);
    if (reader->codec == NULL) reader->codec = codec_new(CHUNK_SIZE);
    if (reader->packed == NULL) reader->packed = malloc(CHUNK_SIZE);
    if (reader->codec == NULL || reader->packed == NULL) return fail_memory(error);

    cairn_status status = chunk_read_stored(chunk, reader->packed, error);
    if (status != CAIRN_OK) return status;
    status =
        codec_expand(reader->codec, reader->packed, chunk->record->size, data, facts->size, error);
    if (status == CAIRN_OK && hash_equal(hash_bytes(data, facts->size), facts->hash)) return status;
    return status == CAIRN_NO_MEMORY ? status : fail_chunk(chunk, "does not expand", error);
}

bool chunk_equals(const struct stored_chunk *chunk, struct chunk_reader *reader,
                  const void *content, void *room) {
    cairn_error ignored;
    /* For a plain chunk the comparison is check enough. */
    bool plain = chunk->facts.codec == CODEC_PLAIN && chunk->record->size == chunk->facts.size;
    cairn_status status = plain ? sealed_read(chunk->segment, chunk->record, room, NULL, &ignored)
                                : chunk_read(chunk, reader, room, &ignored);
    return status == CAIRN_OK && memcmp(room, content, chunk->facts.size) == 0;
}
