/* A read pool is the workers that read and check a version's chunks, for this rank's own targets or
 * for a peer. Some of them compute while others wait for a disk or a device. All of it is local. */
#ifndef CAIRN_LOAD_READ_POOL_H
#define CAIRN_LOAD_READ_POOL_H

#include "base/workers.h"
#include "format/chain.h"
#include "load/delivery.h"
#include "sites/index.h"

struct read_worker {
    struct delivery delivery;
    struct chain_decoder decoder;
    uint8_t *blocks;   /* CHUNK_ROOM bytes, for what is read. */
    uint8_t *expanded; /* As many, for the content of a compressed chunk. */
    /* The last chunk that was read for a peer, and its content in one of those two. */
    struct chunk last_chunk;
    const uint8_t *last_content;
};

struct read_pool {
    struct tier *tier;
    uint64_t iteration;
    struct progress *progress;
    unsigned worker_count;
    bool one_thread; /* Two pieces may write the same bytes. */
    struct segment_cache cache;
    pthread_mutex_t mutex;
    cairn_error damage; /* The first that was met. */
    struct read_worker workers[MAX_WORKERS];
};

/* How much staging memory a pool needs. It is a multiple of VOLUME_BLOCK. */
size_t read_pool_memory(const struct tier *tier, const struct binding *binding);

/* Begin a pool for the version in tier_index(), which has that iteration. */
void read_pool_begin(struct read_pool *pool, struct tier *tier, uint64_t iteration,
                     const struct binding *binding, uint8_t *memory, struct progress *progress);
void read_pool_end(struct read_pool *pool);

/* Damage does not stop a round, since another copy may be sound. This notes it, and gives
 * CAIRN_OK for it. Any other status is given back. */
cairn_status read_pool_note_damage(struct read_pool *pool, cairn_status status,
                                   const cairn_error *error);

/* Find the newest record of a chunk, in a volume that has its slot's bundle. */
cairn_status read_pool_find(struct read_pool *pool, const struct volume *volume, struct chunk chunk,
                            struct stored_chunk *stored, cairn_error *error);

/* Read and deliver pieces from sites that this rank can see, and set `done` on each that
 * succeeds. They are sorted by slot, and those of one chunk are adjacent. */
cairn_status read_pool_run(struct read_pool *pool, struct piece *pieces, size_t count,
                           cairn_error *error);

/* What to do about the page cache for the chunk of these pieces. */
enum cache_policy read_pool_policy(const struct read_pool *pool, const struct piece *pieces,
                                   size_t count);

/* A slice that a peer asks for. */
struct peer_request {
    const struct volume *volume;
    struct slice slice;
    enum cache_policy policy;
};

/* Read a slice for a peer, pack it, and give the hash of the packed bytes. */
cairn_status read_pool_pack(struct read_pool *pool, unsigned worker,
                            const struct peer_request *request, uint8_t *packed, struct hash *hash,
                            cairn_error *error);

#endif
