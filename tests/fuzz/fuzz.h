/* A fuzz target is these two functions. libfuzzer.c drives it under libFuzzer, and replay.c as an
 * ordinary test. The parsers are given bytes directly, so no checksum stands in the way. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "volume/volume.h"

/* Parse the input and use what comes out. Returns whether it was accepted. */
bool fuzz_one(const uint8_t *data, size_t size);

/* Offer valid inputs, made by the encoders so that they never go stale. */
typedef void fuzz_offer(const void *data, size_t size);
void fuzz_seeds(fuzz_offer *offer);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_abort(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_abort(const char *file, int line, const char *condition);

/* Whether the status is a success. A failure must be of that kind, with one printable line. */
bool fuzz_accepted(cairn_status status, cairn_status refusal, const cairn_error *error);

/* Offer what the buffer holds, and free it. */
void offer_buffer(fuzz_offer *offer, struct buffer *buffer);

/* A decoder accepts one encoding of each thing, so encoding that gives the input. Frees it. */
void require_same(struct buffer *encoded, const uint8_t *data, size_t size);

/* The input with a NUL after it. Release with free(). */
char *fuzz_text(const uint8_t *data, size_t size);

/* A descriptor of a file that holds those bytes, until the next call. */
int fuzz_descriptor(const uint8_t *data, size_t size);
/* The same, as the file of a volume. */
struct volume_file *fuzz_file(const uint8_t *data, size_t size);

#endif
