/* Chunks in sealed files. A segment has a record of facts for every chunk of its slot, and a
 * record of bytes for each of those that it does not refer to another segment for. */
#ifndef CAIRN_FORMAT_SEGMENT_H
#define CAIRN_FORMAT_SEGMENT_H

#include "format/sealed_reader.h"
#include "model/layout.h"

enum chunk_codec { CODEC_PLAIN = 0, CODEC_ZSTD = 1 };

struct chunk_metadata {
    struct hash hash;        /* Of the content. */
    struct hash stored_hash; /* Of the record, which is the same if it is plain. */
    uint32_t size;           /* Of the content. */
    enum chunk_codec codec;
    struct file_id home; /* The segment that has the bytes, and... */
    uint64_t iteration;  /* ...the iteration in their key. */
};

enum { CHUNK_METADATA_BYTES = 58 };
void chunk_metadata_encode(struct buffer *buffer, const struct chunk_metadata *metadata);
bool chunk_metadata_decode(struct chunk_metadata *metadata, const void *data, size_t size);

void chunk_key(struct key *key, enum record_kind kind, struct chunk chunk, uint64_t iteration);

/* One chunk, found but not yet read. */
struct stored_chunk {
    struct chunk_metadata metadata;
    const struct sealed_file *segment;
    const struct record *record;
};

/* One thread's means to read compressed chunks, made when the first is met. Zero is new. */
struct chunk_reader {
    struct codec *codec;
    uint8_t *packed;
};

void chunk_reader_free(struct chunk_reader *reader);

/* Read the record as it is stored, and check it. */
cairn_status chunk_read_stored(const struct stored_chunk *chunk, void *data, cairn_error *error);
/* Read the content, and check it. `data` may be left changed by a failure. */
cairn_status chunk_read(const struct stored_chunk *chunk, struct chunk_reader *reader, void *data,
                        cairn_error *error);

/* Whether the chunk can be read and has this content. `room` is for a chunk. */
bool chunk_equals(const struct stored_chunk *chunk, struct chunk_reader *reader,
                  const void *content, void *room);

struct file_check {
    unsigned threads;
    void *context;
    /* Optional. Called for each damaged tensor, or once with a NULL tensor for other damage. */
    void (*found)(void *context, const char *tensor, const cairn_error *damage);
    /* Optional. May overwrite a damaged chunk, which is then checked again. */
    void (*mend)(void *context, struct extent chunk);
};

/* Check every byte of a sealed file of any kind. CAIRN_DAMAGED gives the first damage. */
cairn_status file_check(const char *path, struct file_label label, const struct file_check *check,
                        cairn_error *error);

#endif
