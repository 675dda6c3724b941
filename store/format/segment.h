/* A segment is the sealed file that holds the chunks that one slot wrote in one save.
 *
 * It has a metadata record for every chunk of its slot. A chunk's bytes are a second record, in the
 * chunk's home: this segment or, if the chunk has not changed, an older one. */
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
    struct file_id home; /* The segment that has the bytes. */
    uint64_t iteration;  /* The iteration in the key of the bytes. */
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

/* One thread's memory for compressed chunks, allocated when it meets the first. Zero is new. */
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

/* Whether the chunk can be read and has this content. `room` is scratch memory for one chunk. */
bool chunk_equals(const struct stored_chunk *chunk, struct chunk_reader *reader,
                  const void *content, void *room);

#endif
