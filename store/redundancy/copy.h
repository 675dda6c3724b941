/* Copying sealed files from site to site, through the group and in bounded memory. */
#ifndef CAIRN_REDUNDANCY_COPY_H
#define CAIRN_REDUNDANCY_COPY_H

#include "model/placement.h"
#include "sites/inventory_gather.h"

struct copy_job {
    const struct site *sites;
    size_t site_count;
    const struct required_files *needs;
    /* Local, and alike on all ranks. Says where the required files should be. */
    cairn_status (*plan)(const struct copy_job *job, struct placement *placement,
                         cairn_error *error);
    struct tier *tier;
    const void *context;      /* For `plan`. */
    struct inventory damaged; /* Copies known to be damaged. It grows, and the caller frees it. */
    uint64_t just_saved;      /* See struct inventory_request. */
    uint64_t epoch;           /* For the names of new segments; see model/file.h. */
    bool once;                /* Do not plan again after meeting damage. */
    uint64_t copied;          /* Counts the files written. */
};

/* Plan and copy. If a source proves damaged, the plan is made again without it. The new names are
 * durable once their volumes are synced. */
cairn_status copy_files(struct copy_job *job, cairn_error *error);

#endif
