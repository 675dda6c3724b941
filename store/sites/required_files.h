/* The required files of some versions: their indexes and, where their data is wanted, their
 * bundles. */
#ifndef CAIRN_SITES_REQUIRED_FILES_H
#define CAIRN_SITES_REQUIRED_FILES_H

#include "base/map.h"
#include "model/table.h"
#include "sites/tier.h"

struct version_files {
    const struct version *version;
    struct bundle *bundles; /* Those that are not empty; none unless its data is needed. */
    size_t count;
    bool with_data;
    bool table_is_lost;
};

/* Zero is empty. */
struct required_files {
    struct arena arena;
    struct buffer versions; /* Of struct version_needs. */
    struct buffer pages;    /* Of struct file_id. */
    struct map files;       /* From each file to the newest version that needs it. */
};

static inline struct version_files *required_versions(const struct required_files *needs) {
    return buffer_items(&needs->versions, struct version_files);
}

static inline size_t required_version_count(const struct required_files *needs) {
    return buffer_count(&needs->versions, struct version_files);
}

/* A version's index is three files: its table and the twins of its layout. */
enum { INDEX_FILES = 1 + TWINS };
struct file_id index_file(const struct version *version, size_t which);

/* Local. Add a version's index and, unless `table` is NULL, its data. Running out of memory fails
 * the arena, which inventory_gather() reports. */
void required_files_add(struct required_files *needs, const struct version *version,
                        const struct table *table);

/* Local. Add the pages of history that the catalog reaches. */
void required_files_add_pages(struct required_files *needs, const struct catalog *catalog);

/* Add the data of `only` or, if that is NULL, of every version that the tier keeps. With
 * `every_index`, add the indexes of all other resident versions too. */
cairn_status required_files_gather(struct tier *tier, const struct catalog *catalog,
                                   const struct version *only, bool every_index,
                                   struct required_files *needs, cairn_error *error);
void required_files_free(struct required_files *needs);

#endif
