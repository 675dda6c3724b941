/* A delta is a record that gives a chunk as a difference from its base, which is the same chunk of
 * an earlier version. The base may be a delta too.
 *
 *   link   One record of a chunk: a delta, or the whole chunk.
 *   chain  The links that give a chunk's content, from its own record back to a whole one.
 *
 * Every link's metadata has the hash of the content that it gives, so a wrong base cannot go
 * unseen. All of it is local, and gives CAIRN_DAMAGED for a link that is missing or unsound. */
#ifndef CAIRN_FORMAT_CHAIN_H
#define CAIRN_FORMAT_CHAIN_H

#include "format/segment_cache.h"

struct link {
    struct stored_chunk chunk;
    const uint8_t
        *record; /* Its unchecked bytes, if they were prefetched (see chain_prefetch.h). */
};

/* Zero is empty. */
struct chain {
    struct link *deltas; /* The newest first. */
    size_t count;
    /* The whole chunk that they apply to. Its `segment` is NULL if the search ended earlier, at
     * content that the caller already has. */
    struct stored_chunk whole;
};

/* Find the chain of `newest`, a record of `chunk` in `volume`, with the links in `arena`.
 *
 * Unless `held` is NULL, the search ends as soon as it comes to content with that hash, and does
 * not open the segment that has it. */
cairn_status chain_find(struct segment_cache *cache, const struct volume *volume,
                        struct chunk chunk, const struct stored_chunk *newest,
                        const struct hash *held, struct arena *arena, struct chain *chain,
                        cairn_error *error);

/* The size of the deltas' records. */
uint64_t chain_delta_bytes(const struct chain *chain);

/* These two need a chain that has its whole chunk. */

static inline uint64_t chain_bytes(const struct chain *chain) {
    return chain->whole.record->size + chain_delta_bytes(chain);
}

static inline const struct stored_chunk *chain_newest(const struct chain *chain) {
    return chain->count > 0 ? &chain->deltas[0].chunk : &chain->whole;
}

/* One thread's working memory. Zero is new. */
struct chain_decoder {
    struct codec *whole_codec; /* For a whole chunk that is compressed. */
    struct delta_codec *codec;
    uint8_t *room; /* For a delta that was not prefetched. */
};

/* Allocate `codec` and `room`, unless that has been done. The functions below do so themselves. */
cairn_status chain_decoder_prepare(struct chain_decoder *decoder, cairn_error *error);
void chain_decoder_free(struct chain_decoder *decoder);

/* `content` has the content that the deltas apply to. Read, check and apply them, and check the
 * result against its hash. After a failure `content` is undefined. */
cairn_status chain_apply(const struct chain *chain, struct chain_decoder *decoder, uint8_t *content,
                         cairn_error *error);

/* The same for a caller that has only some of the content's `word`-byte numbers, with anything in
 * between. Those numbers come out right, but there is no hash to check them against. */
cairn_status chain_apply_to_part(const struct chain *chain, struct chain_decoder *decoder,
                                 unsigned word, uint8_t *content, cairn_error *error);

/* Check the `record` of the chain's whole chunk and apply the deltas. `content` then points at the
 * checked content: in `room`, which has its size, if the record is compressed, and otherwise in
 * place of the record. */
cairn_status chain_decode(const struct chain *chain, struct chain_decoder *decoder, uint8_t *record,
                          uint8_t *room, const uint8_t **content, cairn_error *error);

/* The same, after reading that record into `blocks` as chunk_read_record() does. */
cairn_status chain_read(const struct chain *chain, struct chain_decoder *decoder,
                        enum cache_policy policy, uint8_t *blocks, uint8_t *room,
                        const uint8_t **content, cairn_error *error);

#endif
