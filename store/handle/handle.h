/* The handle is the part of an open store that every other part shares: this rank's group, options,
 * host, warnings and progress. It knows nothing of directories.
 *
 * From this folder on, a function is collective unless its comment says "local": all ranks call it,
 * and all get the same status. One that takes a `status` accepts a failure of this rank alone
 * there, as the group's functions do. Functions that only give access to a field are local. */
#ifndef CAIRN_HANDLE_HANDLE_H
#define CAIRN_HANDLE_HANDLE_H

#include "base/host.h"
#include "device/staging.h"
#include "group/group.h"
#include "history/catalog.h"
#include "model/rules.h"

struct handle;

/* `status` is that of the caller's checks of the arguments. A failure releases `table`. */
cairn_status handle_open(cairn_status status, const cairn_group *table,
                         const cairn_options *options, struct handle **handle, cairn_error *error);
/* Local. Releases the group. */
void handle_close(struct handle *handle);

/* The first vote of every public call, on a digest of its name and of the arguments that must match
 * on all ranks. */
cairn_status handle_agree_on_call(struct handle *handle, cairn_status status, struct hash call,
                                  cairn_error *error);

/* The rest are local. */

struct group *handle_group(struct handle *handle);
/* With defaults filled in, and without addresses. */
const cairn_options *handle_options(const struct handle *handle);
const struct host *handle_host(const struct handle *handle);
/* Equal for ranks that fail together. */
uint64_t handle_domain(const struct handle *handle);
/* Whether every rank may use the group from a background thread. */
bool handle_allows_any_thread(const struct handle *handle);
/* Whether this process is a forked child of the one that opened the handle. */
bool handle_is_inherited(const struct handle *handle);

/* Seconds to wait for something that the job can go on without, such as its archive. */
double handle_short_wait(const struct handle *handle);

/* Memory that one step of a call may use, and that is kept for the next. */
struct staging *handle_scratch(struct handle *handle);

/* What one update of the caller's buffers leaves for the next; see load/update.h. */
struct update_memory {
    struct buffer origins;
    bool was_interrupted; /* The last one failed after it had changed buffers. */
};
struct update_memory *handle_update_memory(struct handle *handle);

/* The settings in force are those in the options until a commit has stored them, and from then on
 * the catalog's. */
const char *handle_rules_text(const struct handle *handle, const struct catalog *catalog);
cairn_status handle_rules(struct handle *handle, const struct catalog *catalog,
                          const struct rules **rules, cairn_error *error);
const cairn_retention *handle_retention(const struct handle *handle, const struct catalog *catalog);
void handle_apply_settings(const struct handle *handle, struct catalog *catalog);
void handle_note_settings_stored(struct handle *handle);

/* Any thread may call these. */
void handle_warn(struct handle *handle, const char *format, ...) PRINTF_LIKE(2, 3);
void handle_count_read(struct handle *handle, uint64_t bytes);
uint64_t handle_bytes_read(const struct handle *handle);

/* See cairn_next_warning(). */
const char *handle_next_warning(struct handle *handle);

/* How far one step of a call has come, in bytes. */
struct progress {
    struct handle *handle;
    uint64_t done;
    uint64_t total;
};

/* Count bytes as done, and tell the caller. Any thread may call this. */
void progress_add(struct progress *progress, uint64_t bytes);

#endif
