/* A handle, and what every part of the engine shares.
 *
 * Unless its comment says "local", a function in this folder is collective: it is called on all
 * ranks or none, and gives all of them the same status. One that takes a `status` accepts a
 * failure of this rank alone there, as the group's functions do. */
#ifndef CAIRN_OPERATIONS_STORE_H
#define CAIRN_OPERATIONS_STORE_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "base/digest.h"
#include "base/host.h"
#include "device/memory.h"
#include "sites/index.h"
#include "save/plan.h"
#include "sites/catalog_discovery.h"
#include "group/group.h"
#include "model/rules.h"

/* Where a handle stands in the history. */
struct position {
    bool known;             /* It has loaded or saved. */
    uint64_t head_move;     /* The catalog's, at that time. */
    uint64_t doubtful_move; /* Of its own last change, which failed but may have taken effect. */
    uint64_t version;       /* The next save's parent, or 0. */
    uint64_t version_id;
};

/* What a handle shares with the handles that it opens on archives. */
struct common {
    struct group group;
    struct host host;
    pid_t process;
    bool any_thread;
    struct staging scratch;
    atomic_uint_fast64_t bytes_read;
    pthread_mutex_t progress_mutex;
    pthread_mutex_t warning_mutex;
    struct warning *warnings;
    struct warning *taken_warning;
};

struct cairn_store {
    struct common *common;
    struct group *group;
    struct arena arena;
    /* With defaults filled in. `rules` and `retention` become NULL once the catalog has them. */
    cairn_options options;
    uint64_t domain;
    struct directory *directories; /* Saves write to the first. */
    size_t directory_count;

    struct survey survey;
    struct catalog catalog; /* Its id is 0 if no directory has one. */
    cairn_error refusal;    /* Why the last survey failed, if a repair can settle that. */
    struct rules rules;     /* See store_rules(). */
    struct hash rules_hash;
    struct position position;
    struct index index;

    struct plan plan;
    bool distrusts_parent; /* Damage has been met, so the next save refers to no older segment. */
    bool has_reclaimed;    /* What killed jobs left behind has been looked for. */
    struct staging snapshot;
    struct flight *flight;
    cairn_store *archive; /* For loading from. */
};

/* `status` is that of the caller's checks of the arguments. Releases the table on failure. */
cairn_status store_open(cairn_status status, const cairn_group *table, const char *path,
                        const cairn_options *options, cairn_store **store, cairn_error *error);
/* Local. A handle on an archive, sharing its group. With a NULL path this rank sees nothing. */
cairn_status store_open_archive(cairn_store *store, const char *path, cairn_store **archive,
                                cairn_error *error);
/* Local. Nothing may be in flight. */
void store_close(cairn_store *store);
/* Local. Free a handle but not what it has in common with others. NULL is allowed. */
void store_free(cairn_store *store);

struct hash digest_retention(struct hash call, const cairn_retention *retention);

/* The first vote of every collective call, on a digest of its name and of the arguments that must
 * match on all ranks. */
cairn_status store_agree_on_call(cairn_store *store, cairn_status status, struct hash call,
                                 cairn_error *error);

/* The rest are local. */

const char *store_rules_text(const cairn_store *store);
cairn_status store_rules(cairn_store *store, const struct rules **rules, cairn_error *error);
const cairn_retention *store_retention(const cairn_store *store);

/* Note that this handle has just loaded or saved the version, which may be NULL. */
void store_stand_at(cairn_store *store, const struct version *version);

void store_warn(cairn_store *store, const char *format, ...) PRINTF_LIKE(2, 3);
const char *store_next_warning(cairn_store *store);
void store_drop_warnings(struct common *common);

struct progress {
    cairn_store *store;
    uint64_t done;
    uint64_t total;
};

void progress_add(struct progress *progress, uint64_t bytes);

#endif
