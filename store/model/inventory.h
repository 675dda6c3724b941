/* Which files lie where. A site is a directory as a job sees it, numbered from 0. */
#ifndef CAIRN_MODEL_INVENTORY_H
#define CAIRN_MODEL_INVENTORY_H

#include "model/table.h"

struct copy {
    struct file_id file;
    uint64_t size;
    uint32_t site;
};

void put_copy(struct buffer *buffer, struct copy copy);
struct copy get_copy(struct reader *reader);

/* A list of copies. Zero is empty. Sort it before asking anything. */
struct inventory {
    struct buffer list;
};

struct copies {
    const struct copy *items;
    size_t count;
};

void inventory_add(struct inventory *inventory, struct copy copy);
void inventory_sort(struct inventory *inventory);
/* Leaves it sorted. */
void inventory_remove(struct inventory *inventory, struct file_id file, uint32_t site);
void inventory_free(struct inventory *inventory);

struct copies inventory_all(const struct inventory *inventory);
/* In order of sites. */
struct copies inventory_find(const struct inventory *inventory, struct file_id file);
/* The same or, if there are none, those of its twin. */
struct copies inventory_sources(const struct inventory *inventory, struct file_id file);
bool inventory_has(const struct inventory *inventory, struct file_id file, uint32_t site);

/* How many sites hold all of a bundle that is not empty. They go to `sites` unless it is NULL. */
size_t inventory_holders(const struct inventory *inventory, const struct bundle *bundle,
                         uint32_t *sites);

/* The first file of the bundle that no site has, or NULL. */
const struct file_id *inventory_first_lost(const struct inventory *inventory,
                                           const struct bundle *bundle);

#endif
