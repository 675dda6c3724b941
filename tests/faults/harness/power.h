/* What a loss of power could leave of the changes in a journal, by POSIX's promises alone: a
 * file's bytes are safe once the file is synced, and a name once its directory is. Anything else
 * may be kept, dropped or, if it is a write, torn, in any combination. A rename is atomic. */
#ifndef TESTS_FAULTS_POWER_H
#define TESTS_FAULTS_POWER_H

#include <stdbool.h>

#include "faults/harness/journal.h"
#include "support/scratch.h"

#define NO_ENTRY SIZE_MAX

struct change {
    const struct entry *entry;
    size_t file;   /* The change that created the file or directory, or NO_ENTRY. */
    size_t parent; /* Likewise for the directory that holds its name. */
};

struct recording {
    char *bytes;
    size_t count;
    struct change *changes;
};

enum survivors {
    ALL_SURVIVE, /* As if the processes alone had died. */
    NONE_SURVIVE,
    NAMES_SURVIVE,
    LAST_NAME_SURVIVES,
    ALL_BUT_ONE_NAME_SURVIVE, /* The one that `seed` counts back to. */
    SOME_SURVIVE              /* As `seed` has it, with writes torn by sectors. */
};

struct outage {
    size_t after; /* This many changes. */
    enum survivors survivors;
    uint64_t seed;
    size_t missing_sync; /* A change to leave out, or NO_ENTRY. */
};

struct recording recording_read(const char *journal);
void recording_free(struct recording *recording);

/* How many changes of names are not yet safe. */
size_t outage_unsafe_names(const struct recording *recording, const struct outage *outage);

/* Create the surviving files under their recorded paths, which must not exist. A dry run only
 * returns a hash of them, apart from the temporary ones, which nothing reads. */
uint64_t outage_rebuild(const struct recording *recording, const struct outage *outage,
                        bool dry_run);

/* Whether the change is a sync that is the first to make some data or some lasting name safe. */
bool sync_has_work(const struct recording *recording, size_t sync);

test_text change_describe(const struct recording *recording, size_t change);

#endif
