#include "format/chain.h"

#include <stdlib.h>

#include "kernels/codec.h"
#include "kernels/delta.h"

/* Each step lowers the depth, so no search can go round in a circle. */
static cairn_status find_base(struct segment_cache *cache, const struct volume *volume,
                              struct chunk chunk, const struct stored_chunk *delta,
                              struct stored_chunk *base, cairn_error *error) {
    const struct chunk_metadata *wanted = &delta->metadata;
    cairn_status status = segment_cache_find(cache, volume, wanted->base.home, chunk,
                                             wanted->base.iteration, base, error);
    if (status != CAIRN_OK) return status;
    const struct chunk_metadata *found = &base->metadata;
    if (found->depth + 1 != wanted->depth || found->size != wanted->size ||
        !hash_equal(found->hash, wanted->base.hash)) {
        return chunk_fail(delta, "is a delta whose base is another chunk than it should be", error);
    }
    return chunk_check_extent(base, error);
}

static bool is_held(const struct hash *held, struct hash hash) {
    return held != NULL && hash_equal(*held, hash);
}

cairn_status chain_find(struct segment_cache *cache, const struct volume *volume,
                        struct chunk chunk, const struct stored_chunk *newest,
                        const struct hash *held, struct arena *arena, struct chain *chain,
                        cairn_error *error) {
    struct stored_chunk at = *newest;
    *chain = (struct chain){0};
    if (is_held(held, at.metadata.hash)) return CAIRN_OK;
    cairn_status status = chunk_check_extent(&at, error);
    if (status == CAIRN_OK && at.metadata.depth > 0) {
        chain->deltas = arena_new(arena, struct link, at.metadata.depth);
        if (chain->deltas == NULL) return fail_memory(error);
    }
    while (status == CAIRN_OK && at.metadata.depth > 0) {
        struct link *link = &chain->deltas[chain->count++];
        link->chunk = at;
        if (is_held(held, at.metadata.base.hash)) return CAIRN_OK;
        status = find_base(cache, volume, chunk, &link->chunk, &at, error);
    }
    if (status == CAIRN_OK) chain->whole = at;
    return status;
}

uint64_t chain_delta_bytes(const struct chain *chain) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < chain->count; i++) bytes += chain->deltas[i].chunk.record->size;
    return bytes;
}

cairn_status chain_decoder_prepare(struct chain_decoder *decoder, cairn_error *error) {
    if (decoder->codec == NULL) decoder->codec = delta_codec_new(CHUNK_SIZE);
    if (decoder->room == NULL) decoder->room = aligned_alloc(VOLUME_BLOCK, CHUNK_ROOM);
    return decoder->codec != NULL && decoder->room != NULL ? CAIRN_OK : fail_memory(error);
}

void chain_decoder_free(struct chain_decoder *decoder) {
    codec_free(decoder->whole_codec);
    delta_codec_free(decoder->codec);
    free(decoder->room);
    *decoder = (struct chain_decoder){0};
}

enum { ANY_WORD = 0 };

static cairn_status apply_link(const struct link *link, struct chain_decoder *decoder,
                               unsigned word, uint8_t *content, cairn_error *error) {
    const struct stored_chunk *chunk = &link->chunk;
    const uint8_t *record = link->record;
    size_t length = chunk->record->size;
    cairn_status status = chain_decoder_prepare(decoder, error);
    if (status == CAIRN_OK && record == NULL)
        status = chunk_read_record(chunk, FILL_CACHE, decoder->room, &record, error);
    if (status == CAIRN_OK) status = chunk_check_record(chunk, record, error);
    if (status != CAIRN_OK) return status;
    if (word != ANY_WORD && delta_word_size(record, length) != word)
        return chunk_fail(chunk, "is a delta of another dtype", error);
    if (delta_apply(decoder->codec, record, length, content, chunk->metadata.size)) return CAIRN_OK;
    return chunk_fail(chunk, "is a malformed delta", error);
}

cairn_status chain_apply_to_part(const struct chain *chain, struct chain_decoder *decoder,
                                 unsigned word, uint8_t *content, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t i = chain->count; i > 0 && status == CAIRN_OK; i--)
        status = apply_link(&chain->deltas[i - 1], decoder, word, content, error);
    return status;
}

cairn_status chain_apply(const struct chain *chain, struct chain_decoder *decoder, uint8_t *content,
                         cairn_error *error) {
    cairn_status status = chain_apply_to_part(chain, decoder, ANY_WORD, content, error);
    if (status != CAIRN_OK || chain->count == 0) return status;
    const struct stored_chunk *newest = &chain->deltas[0].chunk;
    if (hash_equal(hash_bytes(content, newest->metadata.size), newest->metadata.hash))
        return CAIRN_OK;
    return chunk_fail(newest, "is a delta that does not give the chunk's content", error);
}

cairn_status chain_decode(const struct chain *chain, struct chain_decoder *decoder, uint8_t *record,
                          uint8_t *room, const uint8_t **content, cairn_error *error) {
    cairn_status status =
        chunk_decode(&chain->whole, record, &decoder->whole_codec, room, content, error);
    return status == CAIRN_OK ? chain_apply(chain, decoder, *content == room ? room : record, error)
                              : status;
}

cairn_status chain_read(const struct chain *chain, struct chain_decoder *decoder,
                        enum cache_policy policy, uint8_t *blocks, uint8_t *room,
                        const uint8_t **content, cairn_error *error) {
    const uint8_t *record = NULL;
    cairn_status status = chunk_read_record(&chain->whole, policy, blocks, &record, error);
    if (status != CAIRN_OK) return status;
    return chain_decode(chain, decoder, blocks + (record - blocks), room, content, error);
}
