/* Copying sealed files between directories: to partners, for repairs, and into archives. */
#ifndef CAIRN_REDUNDANCY_COPY_H
#define CAIRN_REDUNDANCY_COPY_H

#include "sites/inventory_gather.h"
#include "model/placement.h"

struct copying {
    const struct site *sites;
    size_t site_count;
    const struct needs *needs;
    /* Local, and alike on all ranks. Says where the needed files should be. */
    cairn_status (*plan)(const struct copying *copying, struct placement *placement,
                         cairn_error *error);
    cairn_store *store;
    struct inventory damaged; /* Copies known to be so. It grows, and the caller frees it. */
    uint64_t just_saved;      /* See struct stock_request. */
    bool once;                /* Do not plan again. */
    uint64_t copied;
};

/* Plan and copy, in bounded memory. A source that proves damaged is set aside, and the plan is
 * made again without it. New names are durable once their directories are synced. */
cairn_status copy_files(struct copying *copying, cairn_error *error);

/* Give every site the index of every version in `catalog`, bring those with data back to their
 * number of copies, and replace the copies in `damaged`, which may be NULL. A segment with no sound
 * copy is pieced together from two damaged ones if it can be, and otherwise left as it is. */
cairn_status restore_redundancy(cairn_store *store, const struct catalog *catalog,
                                const struct inventory *damaged, uint64_t *copied,
                                cairn_error *error);

#endif
