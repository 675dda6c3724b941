/* The codec compresses one chunk without loss. It regroups the numbers' bytes by significance, and
 * then applies zstd to each group. */
#ifndef CAIRN_KERNELS_CODEC_H
#define CAIRN_KERNELS_CODEC_H

#include "cairn.h"

/* Working memory for one thread. */
struct codec;

/* For chunks of up to `capacity` bytes. NULL when out of memory. */
struct codec *codec_new(size_t capacity);
void codec_free(struct codec *codec);

/* Compress `size` bytes of `word`-byte numbers into `out`, which has room for `size`. Returns the
 * length, or 0 if the chunk is to be stored plain. The result needs only `size` to be read. */
size_t codec_compress(struct codec *codec, unsigned word, const void *in, size_t size, void *out);
/* The same into `room` bytes, which may be more or fewer than `size`. 0 if it does not fit. */
size_t codec_compress_within(struct codec *codec, unsigned word, const void *in, size_t size,
                             void *out, size_t room);

/* Restore exactly `size` bytes. CAIRN_DAMAGED for any input that does not give that. */
cairn_status codec_expand(struct codec *codec, const void *in, size_t length, void *out,
                          size_t size, cairn_error *error);

#endif
