/* The files in which one directory keeps its catalogs.
 *
 * Each commit adds catalogs/GENERATION.a and then .b, and removes the earlier generations. Format 1
 * kept its one catalog as catalog.a and catalog.b. Format 2 puts markers under those names: bare
 * footers of a seal, which make an earlier release refuse the store by name. */
#ifndef CAIRN_FORMAT_CATALOG_FILES_H
#define CAIRN_FORMAT_CATALOG_FILES_H

#include "format/seal.h"
#include "history/catalog_encoding.h"

/* The files that can hold a catalog worth believing. Those of twin b are odd. */
enum catalog_slot { NEWEST_A, NEWEST_B, FORMAT_1_A, FORMAT_1_B, CATALOG_SLOTS };

static inline bool slot_confirms(size_t slot) {
    return slot % TWINS == TWIN_B;
}

static inline enum catalog_format slot_format(size_t slot) {
    return slot >= FORMAT_1_A ? CATALOG_FORMAT_1 : CATALOG_FORMAT_2;
}

enum slot_state { SLOT_ABSENT, SLOT_SOUND, SLOT_DAMAGED, SLOT_MARKER };

struct slot_summary {
    enum slot_state state;
    struct file_id file;
    uint64_t commit; /* The commit_id() of a sound catalog, and otherwise 0. */
};

/* Zero is empty. */
struct catalog_files {
    struct slot_summary slots[CATALOG_SLOTS];
    struct buffer encodings[CATALOG_SLOTS];
    uint64_t directory;       /* The directory's id, or 0 if it has no sound catalog. */
    uint64_t next_generation; /* The first that no file is named for. */
};

/* Read a directory's newest catalogs, also while a writer replaces them. Damage is recorded, and is
 * no failure. Free `files` whatever the status. */
cairn_status catalog_files_read(const struct volume *volume, struct catalog_files *files,
                                cairn_error *error);
void catalog_files_free(struct catalog_files *files);

/* The first generation that no file is named for, from one listing. */
cairn_status catalog_files_next_generation(const struct volume *volume, uint64_t *generation,
                                           cairn_error *error);

/* These write and flush a draft, for the caller to publish and close. */
cairn_status catalog_file_draft(struct volume *volume, uint64_t directory,
                                const struct catalog *catalog, const struct buffer *encoding,
                                uint32_t twin, struct volume_file **draft, cairn_error *error);
cairn_status marker_draft(struct volume *volume, uint32_t twin, struct volume_file **draft,
                          cairn_error *error);

/* Remove the catalogs before `generation`, and the drafts of those up to it. */
void catalog_files_remove_before(struct volume *volume, uint64_t generation);

#endif
