/* A lease tells other processes that one is at work in a volume. It is an empty file in the folder
 * "leases", whose name says everything, so one listing reads them all. Unlike a lock it is seen
 * from every host, on every kind of volume, and keeps nobody out.
 *
 * A lease has ended once its process is known to be gone, or has not renewed it for some minutes.
 * Leases only spare others a failure or a repeat: no committed version depends on one. */
#ifndef CAIRN_FORMAT_LEASE_FILES_H
#define CAIRN_FORMAT_LEASE_FILES_H

#include "base/host.h"
#include "volume/volume.h"

#define LEASE_FOLDER_NAME "leases"

enum { LEASE_RENEWAL_SECONDS = 60, LEASE_SECONDS = 5 * LEASE_RENEWAL_SECONDS };

enum lease_kind {
    LEASE_JOB,    /* It saves, and moves the head. */
    LEASE_WRITER, /* It writes files and leaves the head alone, as a detached save does. */
    LEASE_READER, /* It holds one version, whose files are not to be deleted yet. */
    LEASE_KINDS
};

struct lease {
    enum lease_kind kind;
    uint64_t id;         /* A writer's is the same in all its directories. */
    uint64_t version_id; /* A reader's version, or 0. */
    uint64_t renewed;    /* Seconds since 1970. */
    uint64_t pid_space;  /* Equal for processes that see each other's process ids. */
    uint64_t pid;
    char host[sizeof((struct host *)NULL)->name];
};

/* A lease of this process, as of now. */
struct lease lease_make(const struct host *host, enum lease_kind kind, uint64_t id,
                        uint64_t version_id);

cairn_status lease_write(struct volume *volume, const struct lease *lease, cairn_error *error);
void lease_remove(struct volume *volume, const struct lease *lease);

/* Append to `leases` those that have not ended. A writer may have the others removed. */
enum ended_leases { KEEP_ENDED, REMOVE_ENDED };
cairn_status leases_list(struct volume *volume, const struct host *host, enum ended_leases ended,
                         struct buffer *leases, cairn_error *error);

#endif
