/* The segments that one piece of work has open, shared by its threads. */
#ifndef CAIRN_FORMAT_SEGMENT_CACHE_H
#define CAIRN_FORMAT_SEGMENT_CACHE_H

#include <pthread.h>

#include "format/segment.h"

struct shelf {
    struct hash store;
    bool few_reads; /* The user's to set: too few chunks are wanted for readahead to pay. */
    pthread_mutex_t mutex;
    struct map index;
    struct buffer segments;
};

void shelf_begin(struct shelf *shelf, struct hash store);

/* Find a chunk of one iteration through its slot's own segment, following a reference if there is
 * one. `directory` is told from others by its address. CAIRN_DAMAGED if it is not there. */
cairn_status shelf_find(struct shelf *shelf, const char *directory, struct file_id segment,
                        struct chunk chunk, uint64_t iteration, struct stored_chunk *stored,
                        cairn_error *error);

/* Close every segment, if there are many. Nothing found before may be in use. */
void shelf_trim(struct shelf *shelf);
void shelf_end(struct shelf *shelf);

#endif
