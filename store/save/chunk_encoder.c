#include "save/chunk_encoder.h"

#include "kernels/codec.h"
#include "kernels/delta.h"
#include "kernels/dtype.h"
#include "save/delta_plan.h"
#include "save/parent_chunk.h"

static unsigned word_of(const struct chunk_task *task) {
    return dtype_word_size(task->local->tensor->spec.dtype);
}

/* The checked content of the task's parent chunk, or NULL. Reading it back from the volume keeps
 * the new version from inheriting damage. */
static const uint8_t *read_parent(struct chunk_encoder *encoder, const struct chunk_task *task) {
    const uint8_t *content = NULL;
    cairn_error error;
    cairn_status status = chain_read(&task->parent, &encoder->decoder, BYPASS_CACHE,
                                     encoder->record_room, encoder->content_room, &content, &error);
    if (status == CAIRN_DAMAGED && encoder->damage.status == CAIRN_OK) encoder->damage = error;
    return status == CAIRN_OK ? content : NULL;
}

static bool parent_has_content(struct chunk_encoder *encoder, const struct chunk_task *task,
                               const uint8_t *content) {
    const struct chain *parent = &task->parent;
    const uint8_t *bytes = NULL;
    cairn_error ignored;
    handle_count_read(encoder->job->handle, chain_bytes(parent));
    /* For a plain chunk the comparison is check enough. */
    if (parent->count > 0 || parent->whole.metadata.codec != CODEC_PLAIN) {
        bytes = read_parent(encoder, task);
    } else if (chunk_read_record(&parent->whole, BYPASS_CACHE, encoder->record_room, &bytes,
                                 &ignored) != CAIRN_OK) {
        return false;
    }
    return bytes != NULL && memcmp(bytes, content, task->size) == 0;
}

/* Equal hashes do not prove equal bytes. A chain is reused only if it may also grow. */
static bool can_reuse(struct chunk_encoder *encoder, const struct chunk_task *task,
                      const uint8_t *content) {
    if (!task_has_parent(task) || (task->parent.count > 0 && task->delta_use != DELTA_STORE) ||
        !hash_equal(chain_newest(&task->parent)->metadata.hash, task->stored.metadata.hash)) {
        return false;
    }
    return handle_options(encoder->job->handle)->reuse != CAIRN_REUSE_EQUAL_BYTES ||
           parent_has_content(encoder, task, content);
}

/* Without a plan for deltas, each worker finds its tasks' parent chunks, and only whole ones. */
static void find_whole_parent(struct chunk_encoder *encoder, struct chunk_task *task) {
    struct stored_chunk found;
    if (parent_chunk_find(encoder->job, encoder->parents, task, &found) &&
        found.metadata.depth == 0) {
        task->parent.whole = found;
    }
}

static void describe_delta(struct chunk_task *task) {
    const struct chunk_metadata *base = &chain_newest(&task->parent)->metadata;
    struct chunk_metadata *metadata = &task->stored.metadata;
    metadata->codec = CODEC_DELTA;
    metadata->depth = base->depth + 1;
    metadata->base = (struct chunk_base){base->hash, base->home, base->iteration};
}

/* A delta pays if it has at most half the size that the chunk had when it was last stored whole. */
static cairn_status try_delta(struct chunk_encoder *encoder, struct chunk_task *task,
                              const uint8_t *content, struct encoded_chunk *encoded,
                              cairn_error *error) {
    struct chain_decoder *decoder = &encoder->decoder;
    cairn_status status = chain_decoder_prepare(decoder, error);
    if (status != CAIRN_OK) return status;
    handle_count_read(encoder->job->handle, chain_bytes(&task->parent));
    struct delta_input input = {read_parent(encoder, task), content, task->size, word_of(task)};
    if (input.base == NULL) return CAIRN_OK;
    size_t size =
        delta_encode(decoder->codec, input, decoder->room, task->parent.whole.record->size / 2);
    task->stored.metadata.misses = delta_misses_after(task, size == 0);
    if (size == 0 || task->delta_use == DELTA_TRIAL) return CAIRN_OK;
    describe_delta(task);
    *encoded = (struct encoded_chunk){decoder->room, size};
    return CAIRN_OK;
}

static cairn_status try_compression(struct chunk_encoder *encoder, struct chunk_task *task,
                                    struct encoded_chunk *encoded, cairn_error *error) {
    struct codec **codec = &encoder->decoder.whole_codec;
    if (*codec == NULL) *codec = codec_new(CHUNK_SIZE);
    if (*codec == NULL) return fail_memory(error);
    size_t size =
        codec_compress(*codec, word_of(task), encoded->record, task->size, encoder->record_room);
    if (size == 0) return CAIRN_OK;
    task->stored.metadata.codec = CODEC_ZSTD;
    *encoded = (struct encoded_chunk){encoder->record_room, size};
    return CAIRN_OK;
}

cairn_status chunk_encode(struct chunk_encoder *encoder, struct chunk_task *task,
                          const uint8_t *content, struct encoded_chunk *encoded,
                          cairn_error *error) {
    const cairn_options *options = handle_options(encoder->job->handle);
    struct chunk_metadata *metadata = &task->stored.metadata;
    if (!options->delta) find_whole_parent(encoder, task);
    if (can_reuse(encoder, task, content)) {
        task->stored = *chain_newest(&task->parent);
        *encoded = (struct encoded_chunk){0};
        return CAIRN_OK;
    }
    *encoded = (struct encoded_chunk){content, task->size};
    cairn_status status = CAIRN_OK;
    if (task->delta_use != DELTA_NONE) {
        status = try_delta(encoder, task, content, encoded, error);
    } else if (options->delta) {
        metadata->misses = delta_misses_after(task, false);
    }
    if (status == CAIRN_OK && metadata->codec == CODEC_PLAIN && options->compress)
        status = try_compression(encoder, task, encoded, error);
    metadata->stored_hash = metadata->codec == CODEC_PLAIN
                                ? metadata->hash
                                : hash_bytes(encoded->record, encoded->size);
    return status;
}

void chunk_encoder_free(struct chunk_encoder *encoder) {
    chain_decoder_free(&encoder->decoder);
}
