/* What versions need, and what the directories have of it. */
#ifndef CAIRN_SITES_INVENTORY_GATHER_H
#define CAIRN_SITES_INVENTORY_GATHER_H

#include "operations/store.h"

struct version_needs {
    const struct version *version;
    struct bundle *bundles; /* Those that are not empty; none unless its data is needed. */
    size_t count;
    bool with_data;
    bool table_is_lost;
};

/* Zero is empty. */
struct needs {
    struct arena arena;
    struct buffer versions; /* Of struct version_needs. */
    struct map files;       /* From each file to the newest version that needs it. */
};

static inline struct version_needs *needs_versions(const struct needs *needs) {
    return buffer_items(&needs->versions, struct version_needs);
}

static inline size_t needs_count(const struct needs *needs) {
    return buffer_count(&needs->versions, struct version_needs);
}

/* A version's index is three files: its table and the twins of its layout. */
enum { INDEX_FILES = 1 + TWINS };
struct file_id index_file(const struct version *version, size_t which);

/* Local. Add a version's index and, unless `table` is NULL, its data. Running out of memory fails
 * the arena, which take_stock() reports. */
void needs_add(struct needs *needs, const struct version *version, const struct table *table);

/* Add the data of `only` or, if that is NULL, of every version that has any. With `every_index`,
 * add the indexes of all other versions too. */
cairn_status needs_gather(cairn_store *store, const struct catalog *catalog,
                          const struct version *only, bool every_index, struct needs *needs,
                          cairn_error *error);
void needs_free(struct needs *needs);

struct stock_request {
    const struct site *sites;
    size_t site_count;
    const struct needs *needs;
    const struct inventory *damaged; /* Copies to leave out. May be NULL. */
    bool check_seals;                /* Also leave out files whose seal or tree is not sound... */
    uint64_t just_saved;             /* ...but take this save's on trust. */
};

/* Replace `inventory` with the needed files that the sites hold. */
cairn_status take_stock(cairn_store *store, cairn_status status,
                        const struct stock_request *request, struct inventory *inventory,
                        cairn_error *error);

/* Add to `inventory` the copies that each rank has encoded. */
cairn_status share_copies(cairn_store *store, cairn_status status, const struct buffer *mine,
                          size_t site_count, struct inventory *inventory, cairn_error *error);

/* Local. Add to the message that some of the store's directories are not visible, if so. */
void explain_absence(const cairn_store *store, cairn_error *error);

/* Local. CAIRN_DAMAGED, saying what is lost, unless some site holds the whole bundle. */
cairn_status check_bundle(const cairn_store *store, const struct inventory *inventory,
                          const struct bundle *bundle, cairn_error *error);

/* CAIRN_DAMAGED unless the version's index is sound and all its segments are present, with sound
 * seals. Chunks are not read. */
cairn_status check_complete(cairn_store *store, const struct version *version, cairn_error *error);

#endif
