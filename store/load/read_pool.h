/* Threads that read chunks and deliver them to wants. All of it is local. */
#ifndef CAIRN_LOAD_READ_POOL_H
#define CAIRN_LOAD_READ_POOL_H

#include "base/workers.h"
#include "device/copier.h"
#include "format/segment_cache.h"
#include "load/bind.h"
#include "model/slice.h"
#include "sites/index.h"

/* One cut that this rank has yet to receive. */
struct piece {
    const struct target *target;
    const struct shard *shard;
    uint64_t number;
    uint32_t size;
    uint32_t slot;
    uint32_t site; /* To read it from, in this round. */
    int turn;      /* In which it arrives from a peer; 0 if this rank reads it. */
    bool compares;
    bool done;
};

static inline struct chunk piece_chunk(const struct piece *piece) {
    return (struct chunk){piece->target->source, piece->shard, piece->number};
}

struct read_worker {
    struct copier copier;
    struct codec *codec;
    uint8_t *blocks;
    uint8_t *chunk; /* The last one read, which a device may still be copying from. */
    uint8_t *spare;
    uint8_t *converted;
    struct chunk held;
};

struct read_pool {
    struct tier *tier;
    uint64_t iteration;
    struct progress *progress;
    bool one_thread;
    struct segment_cache cache;
    pthread_mutex_t mutex;
    cairn_error damage; /* The first that was met. */
    struct read_worker workers[MAX_WORKERS];
};

size_t read_pool_memory(const struct tier *tier, bool casts);
/* From tier_index(tier)-> `memory` has the size given above. */
void read_pool_begin(struct read_pool *pool, struct tier *tier, uint64_t iteration, bool casts,
                     uint8_t *memory, struct progress *progress);
/* Waits for the last copies to devices. */
cairn_status read_pool_end(struct read_pool *pool, cairn_status status, cairn_error *error);

/* Damage does not stop a round, since another copy may be sound. It is noted, and becomes OK. */
cairn_status read_pool_note_damage(struct read_pool *pool, cairn_status status,
                                   const cairn_error *error);

/* Read pieces that this rank can see, in the order of their files, and mark them done. */
cairn_status read_pool_run(struct read_pool *pool, struct piece *pieces, size_t count,
                           cairn_error *error);

/* Read a cut for a peer, and give the hash of the packed bytes. */
cairn_status read_pool_pack(struct read_pool *pool, unsigned worker, const struct volume *volume,
                            const struct slice *slice, uint8_t *packed, struct hash *hash,
                            cairn_error *error);

/* Put a cut in its place, or compare it with what is there. The bytes are in use until the worker's
 * lane is waited for. */
cairn_status read_worker_deliver(struct read_worker *worker, const struct piece *piece,
                                 const struct slice *slice, enum slice_packing packing,
                                 const uint8_t *bytes, cairn_error *error);

#endif
