/* An encoder chooses the smallest form for a chunk: none if it equals its parent chunk (see
 * parent_chunk.h), and otherwise a delta, a compressed record or the content itself. Each worker
 * has one. All of it is local. */
#ifndef CAIRN_SAVE_CHUNK_ENCODER_H
#define CAIRN_SAVE_CHUNK_ENCODER_H

#include "save/write_job.h"

/* Zero it, and set the first four fields. */
struct chunk_encoder {
    const struct write_job *job;
    struct segment_cache *parents;
    uint8_t *record_room;  /* CHUNK_ROOM bytes, for the parent's record or the compressed chunk. */
    uint8_t *content_room; /* As many, for the parent's content if its record is compressed. */
    struct chain_decoder decoder;
    cairn_error damage; /* The first that it met in a base for a delta. */
};

struct encoded_chunk {
    const uint8_t *record; /* Valid until the encoder's next call. NULL if the parent is reused. */
    size_t size;
};

/* The task's metadata has the content's hash and size. Fill in the rest, except a new record's
 * home. A parent chunk that cannot be read only means that the chunk is stored whole. */
cairn_status chunk_encode(struct chunk_encoder *encoder, struct chunk_task *task,
                          const uint8_t *content, struct encoded_chunk *encoded,
                          cairn_error *error);

void chunk_encoder_free(struct chunk_encoder *encoder);

#endif
