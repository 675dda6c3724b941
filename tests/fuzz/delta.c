/* A delta's metadata, then its record. The decoder and a plain loop must agree on whether the
 * record is sound, and on what it gives. */
#include "kernels/delta.h"

#include <stdlib.h>

#include "format/segment.h"
#include "fuzz/fuzz.h"
#include "kernels/plain_delta.h"

enum { METADATA_BYTES = 96, LARGEST_CHUNK = 1 << 16 };

static struct delta_codec *codec(void) {
    static struct delta_codec *shared;
    if (shared == NULL) shared = delta_codec_new(LARGEST_CHUNK);
    REQUIRE(shared != NULL);
    return shared;
}

static bool apply_both(const uint8_t *delta, size_t length, size_t size) {
    uint8_t *fast = calloc(1, size);
    uint8_t *plain = calloc(1, size);
    REQUIRE(fast != NULL && plain != NULL);
    bool accepted = delta_apply(codec(), delta, length, fast, size);
    /* A delta that is refused changes nothing. */
    REQUIRE(accepted || memcmp(fast, plain, size) == 0);
    REQUIRE(plain_delta_apply(delta, length, plain, size) == accepted);
    REQUIRE(!accepted || memcmp(fast, plain, size) == 0);
    free(plain);
    free(fast);
    return accepted;
}

bool fuzz_one(const uint8_t *data, size_t size) {
    struct chunk_metadata metadata;
    if (size < METADATA_BYTES || !chunk_metadata_decode(&metadata, data, METADATA_BYTES))
        return false;
    struct buffer encoded = {0};
    chunk_metadata_encode(&encoded, &metadata);
    require_same(&encoded, data, METADATA_BYTES);
    return metadata.size <= LARGEST_CHUNK &&
           apply_both(data + METADATA_BYTES, size - METADATA_BYTES, metadata.size);
}

/* A delta from zeros, in which one number in `every` has changed. */
static void offer_delta(fuzz_offer *offer, unsigned word, size_t size, size_t every) {
    static const uint8_t base[LARGEST_CHUNK];
    static uint8_t content[LARGEST_CHUNK];
    static uint8_t delta[LARGEST_CHUNK];
    memset(content, 0, size);
    for (size_t at = 0; at < size; at += every * word) content[at] = (uint8_t)(1 + at % 23);
    struct file_id segment = {.kind = FILE_SEGMENT};
    struct chunk_metadata metadata = {.size = (uint32_t)size,
                                      .codec = CODEC_DELTA,
                                      .home = segment,
                                      .depth = 1,
                                      .base.home = segment};
    struct buffer input = {0};
    chunk_metadata_encode(&input, &metadata);
    put_bytes(&input, delta,
              delta_encode(codec(), (struct delta_input){base, content, size, word}, delta,
                           sizeof delta));
    offer_buffer(offer, &input);
}

void fuzz_seeds(fuzz_offer *offer) {
    for (unsigned word = 1; word <= 8; word *= 2) {
        offer_delta(offer, word, 64, 1);
        offer_delta(offer, word, 2048, 5);
    }
    /* With bridges, with compressed codes, and with compressed differences. */
    offer_delta(offer, 1, 8192, 3000);
    offer_delta(offer, 1, 12600, 3);
    offer_delta(offer, 4, 8192, 1);
}
