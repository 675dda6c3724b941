/* A segment is the sealed file that holds the chunks that one slot wrote in one save. (A slot is a
 * rank of the job that saved.)
 *
 * It has a metadata record for every chunk of its slot. A chunk's bytes are a second record, in the
 * chunk's home: this segment or, if the chunk has not changed, an older one. That record is the
 * chunk's content, a compressed form of it, or a delta (see chain.h). */
#ifndef CAIRN_FORMAT_SEGMENT_H
#define CAIRN_FORMAT_SEGMENT_H

#include "format/sealed_reader.h"
#include "model/layout.h"

enum chunk_codec { CODEC_PLAIN = 0, CODEC_ZSTD = 1, CODEC_DELTA = 2 };

/* The record that a delta applies to. */
struct chunk_base {
    struct hash hash; /* Of its content. */
    struct file_id home;
    uint64_t iteration;
};

struct chunk_metadata {
    struct hash hash;        /* Of the content. */
    struct hash stored_hash; /* Of the record, which is the same if it is plain. */
    uint32_t size;           /* Of the content. */
    enum chunk_codec codec;
    struct file_id home; /* The segment that has the bytes. */
    uint64_t iteration;  /* The iteration in the key of the bytes. */
    uint8_t misses;      /* About how many saves in a row have found that a delta does not pay. */
    uint8_t depth;       /* How many deltas its chain has: 0 unless it is a delta itself. */
    struct chunk_base base;
};

void chunk_metadata_encode(struct buffer *buffer, const struct chunk_metadata *metadata);
bool chunk_metadata_decode(struct chunk_metadata *metadata, const void *data, size_t size);

void chunk_key(struct key *key, enum record_kind kind, struct chunk chunk, uint64_t iteration);

/* One chunk, found but not yet read. */
struct stored_chunk {
    struct chunk_metadata metadata;
    const struct sealed_file *segment;
    const struct record *record;
};

static inline struct extent chunk_extent(const struct stored_chunk *chunk) {
    return (struct extent){chunk->record->offset, chunk->record->size};
}

/* Orders chunks by segment, and then as they lie in it. */
int chunk_compare_positions(const struct stored_chunk *a, const struct stored_chunk *b);

/* The functions below give CAIRN_DAMAGED for a chunk that is not what its metadata says. */

/* Name the chunk and its file in an error. `fault` completes "a chunk of NAME at byte N". */
cairn_status chunk_fail(const struct stored_chunk *chunk, const char *fault, cairn_error *error);

/* Check that the record has a possible size, and that the blocks around it fit in CHUNK_ROOM. */
cairn_status chunk_check_extent(const struct stored_chunk *chunk, cairn_error *error);

/* Read the blocks around the record into `room`, which has CHUNK_ROOM bytes and is aligned to
 * VOLUME_BLOCK. Points `record` at its bytes, which are not yet checked. */
cairn_status chunk_read_record(const struct stored_chunk *chunk, enum cache_policy policy,
                               uint8_t *room, const uint8_t **record, cairn_error *error);
cairn_status chunk_check_record(const struct stored_chunk *chunk, const uint8_t *record,
                                cairn_error *error);

/* Check a whole chunk's record and point `content` at the content: the record if it is plain, and
 * otherwise `room`, which has the content's size. `codec` is one thread's, and is made if NULL. */
struct codec;
cairn_status chunk_decode(const struct stored_chunk *chunk, const uint8_t *record,
                          struct codec **codec, uint8_t *room, const uint8_t **content,
                          cairn_error *error);

/* Read a plain chunk through the page cache, straight to `content`, and check it there. */
cairn_status chunk_read_in_place(const struct stored_chunk *chunk, uint8_t *content,
                                 cairn_error *error);

#endif
