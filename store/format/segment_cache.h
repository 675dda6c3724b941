/* A segment cache holds the segments that one save or load has open. Its threads share it. */
#ifndef CAIRN_FORMAT_SEGMENT_CACHE_H
#define CAIRN_FORMAT_SEGMENT_CACHE_H

#include <pthread.h>

#include "format/segment.h"

struct segment_cache {
    struct hash store;
    bool few_reads; /* Set this to turn readahead off, if only a few chunks will be read. */
    size_t most_descriptors; /* Further segments are opened again for each read. */
    pthread_mutex_t mutex;
    struct map index;       /* From a volume and a file to a position in `segments`. */
    struct buffer segments; /* Pointers to the open ones, and to those that failed to open. */
};

void segment_cache_begin(struct segment_cache *cache, struct hash store);

/* Find a chunk of one iteration, given the segment that its slot wrote then. That has the metadata,
 * which names the segment that has the bytes. CAIRN_DAMAGED if either is not there. */
cairn_status segment_cache_find(struct segment_cache *cache, const struct volume *volume,
                                struct file_id segment, struct chunk chunk, uint64_t iteration,
                                struct stored_chunk *stored, cairn_error *error);

/* Open many segments at once, where finding chunks would open them one after another. It affects
 * only speed. No other thread may be using the cache. */
void segment_cache_open_all(struct segment_cache *cache, const struct volume *volume,
                            const struct file_id *files, size_t count);

/* Close every segment, if there are many. Nothing found before may be in use. */
void segment_cache_trim(struct segment_cache *cache);
void segment_cache_end(struct segment_cache *cache);

#endif
