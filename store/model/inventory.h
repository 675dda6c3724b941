/* An inventory lists which files each site holds. A site is one of the store's directories,
 * numbered from 0 in the same way on all ranks of a job. A copy is one file at one site. */
#ifndef CAIRN_MODEL_INVENTORY_H
#define CAIRN_MODEL_INVENTORY_H

#include "model/table.h"

struct copy {
    struct file_id file;
    uint64_t size;
    uint32_t site;
    uint64_t link; /* Equal for copies that are hard links to one file. Otherwise 0. */
};

void put_copy(struct buffer *buffer, struct copy copy);
struct copy get_copy(struct reader *reader);

/* A zeroed inventory is empty. After adding copies, call inventory_sort() before any query. */
struct inventory {
    struct buffer list;
};

struct copies {
    const struct copy *items;
    size_t count;
};

void inventory_add(struct inventory *inventory, struct copy copy);
void inventory_sort(struct inventory *inventory);
/* Remove one copy, if it is listed. The inventory stays sorted. */
void inventory_remove(struct inventory *inventory, struct file_id file, uint32_t site);
/* Of the copies that are hard links to one file, keep only the first. */
void inventory_remove_links(struct inventory *inventory);
void inventory_free(struct inventory *inventory);

struct copies inventory_all(const struct inventory *inventory);
/* The copies of a file, in the order of their sites. */
struct copies inventory_find(const struct inventory *inventory, struct file_id file);
/* The copies that a file can be rebuilt from: its own or, if there are none, those of its twin (the
 * second file with the same contents; see file.h). */
struct copies inventory_sources(const struct inventory *inventory, struct file_id file);
bool inventory_has(const struct inventory *inventory, struct file_id file, uint32_t site);
/* Whether the site's copy is a hard link to that of an earlier site. */
bool inventory_has_as_link(const struct inventory *inventory, struct file_id file, uint32_t site);

/* Count the sites that hold every file of a bundle, which must not be empty. Unless `sites` is
 * NULL, it receives their numbers. */
size_t inventory_holders(const struct inventory *inventory, const struct bundle *bundle,
                         uint32_t *sites);

/* The first file of the bundle that no site has, or NULL. */
const struct file_id *inventory_first_lost(const struct inventory *inventory,
                                           const struct bundle *bundle);

#endif
