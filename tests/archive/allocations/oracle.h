/* The oracle knows what the test asked for and what it was told, and from that judges what a job
 * may resume from. It holds Cairn's promises, and knows nothing of catalogs or their positions.
 *
 * A version is known by its generation, and 0 stands for none. A decision is a choice of the
 * version that the run continues from: a rollback, or the first save of a job. A decision is
 * confirmed if it must have reached the archive: its call gave no warning, or met no outage and no
 * other writer. Otherwise it is open: it may take effect later, or never. A confirmed decision
 * abandons every version that is not on its line, and closes the open decisions before it. */
#ifndef TESTS_ARCHIVE_ALLOCATIONS_ORACLE_H
#define TESTS_ARCHIVE_ALLOCATIONS_ORACLE_H

#include "archive/allocations/job.h"

struct known_version {
    int parent;
    uint64_t iteration;
    char id[ID_SIZE]; /* Empty until the library has told it. */
    bool abandoned;
    bool archived; /* When the archive was last seen. */
};

struct decision {
    int target;
    int versions_before; /* The last generation that had been given out by then. */
    bool is_rollback;
    bool is_open;
};

/* A set of nodes, with bit n for node n. */
typedef unsigned node_set;

static inline node_set set_of(const char *digits) {
    node_set set = 0;
    for (; *digits != '\0'; digits++) set |= 1U << (*digits - '0');
    return set;
}

/* Zero is a run that has not begun. */
struct oracle {
    int version_count;
    struct known_version versions[MAX_GENERATIONS];
    int decision_count; /* They are numbered from 1. */
    struct decision decisions[MAX_GENERATIONS];
    int last_confirmed;

    int archive_latest; /* What the archive alone gave as "latest" when it was last seen. */
    int owed_head;      /* The archive's head must be this version or a descendant. */
    int owed_data;      /* So must the newest version that it holds on the head's line. */

    int last_save;            /* If it was acknowledged, and no decision has followed it. */
    node_set last_save_nodes; /* Those of its nodes that have not been wiped. */
    int last_save_needs;      /* How many of them a job must have to be sure of finding it. */
};

/* Record that a save is about to be tried. Returns its generation. */
int oracle_add_version(struct oracle *oracle, int parent);

/* Record that a decision is about to be tried, or that a paused one is about to go on. Returns its
 * number. */
int oracle_open_decision(struct oracle *oracle, int target, bool is_rollback);

/* That decision must have reached the archive. */
void oracle_confirm(struct oracle *oracle, int number);

/* Whether that decision is confirmed, and no other has been tried since. */
bool oracle_is_current(const struct oracle *oracle, int decision);

/* The job whose decision is current was told that a save had succeeded on these nodes. */
void oracle_saved(struct oracle *oracle, int generation, node_set nodes);

/* That job was told that the archive has its history up to `head` and, if `with_data`, its data. */
void oracle_archived(struct oracle *oracle, int head, bool with_data);

void oracle_wiped(struct oracle *oracle, node_set nodes);

/* Promise: a load gives the bytes that were saved under the version that it reports. */
void oracle_check_identity(struct oracle *oracle, int generation, const char *id);

/* Promises: the archive's head is not abandoned, and it holds what jobs were told that it holds.
 * `log` and `latest` come from the archive opened alone. */
void oracle_check_archive(struct oracle *oracle, const struct reply *log, int latest);

/* The promise that a start on `nodes` breaks by resuming from `generation`, or NULL. The archive
 * must have been checked just before. */
const char *oracle_judge_start(const struct oracle *oracle, node_set nodes, int generation);

/* Whether a rollback that is still open may have left the head where nothing is archived. */
bool oracle_may_lack_data(const struct oracle *oracle);

#endif
