#include "archive/allocations/oracle.h"

#include <string.h>

#include "support/check.h"

/* Whether `version` is `ancestor` or one of its descendants. Every version descends from 0. */
static bool descends_from(const struct oracle *oracle, int version, int ancestor) {
    while (version > ancestor) version = oracle->versions[version].parent;
    return version == ancestor;
}

int oracle_add_version(struct oracle *oracle, int parent) {
    CHECK(oracle->version_count + 1 < MAX_GENERATIONS);
    const struct known_version *before = &oracle->versions[parent];
    oracle->versions[++oracle->version_count] = (struct known_version){
        .parent = parent, .iteration = before->iteration + 1, .abandoned = before->abandoned};
    return oracle->version_count;
}

static void restore_line(struct oracle *oracle, int version) {
    for (; version != 0; version = oracle->versions[version].parent) {
        oracle->versions[version].abandoned = false;
    }
}

int oracle_open_decision(struct oracle *oracle, int target, bool is_rollback) {
    CHECK(oracle->decision_count + 1 < MAX_GENERATIONS);
    oracle->decisions[++oracle->decision_count] =
        (struct decision){target, oracle->version_count, is_rollback, .is_open = true};
    /* Only a rollback may return to an abandoned version. A first save from one must not. */
    if (is_rollback) restore_line(oracle, target);
    oracle->last_save = 0;
    return oracle->decision_count;
}

void oracle_confirm(struct oracle *oracle, int number) {
    const struct decision *decision = &oracle->decisions[number];
    if (oracle->versions[decision->target].abandoned) {
        FAIL("a job took the run back to the abandoned version %d, with no warning",
             decision->target);
    }
    for (int version = 1; version <= decision->versions_before; version++) {
        oracle->versions[version].abandoned = !descends_from(oracle, decision->target, version);
    }
    for (int earlier = 1; earlier <= number; earlier++) oracle->decisions[earlier].is_open = false;
    oracle->last_confirmed = number;
    oracle->owed_head = decision->target;
    if (decision->is_rollback || !descends_from(oracle, decision->target, oracle->owed_data)) {
        oracle->owed_data = 0;
    }
}

bool oracle_is_current(const struct oracle *oracle, int decision) {
    return decision != 0 && decision == oracle->last_confirmed &&
           decision == oracle->decision_count;
}

void oracle_saved(struct oracle *oracle, int generation, node_set nodes) {
    int count = __builtin_popcount(nodes);
    oracle->last_save = generation;
    oracle->last_save_nodes = nodes;
    oracle->last_save_needs = count > 1 ? count - 1 : 1;
}

void oracle_archived(struct oracle *oracle, int head, bool with_data) {
    oracle->owed_head = head;
    if (with_data) oracle->owed_data = head;
}

void oracle_wiped(struct oracle *oracle, node_set nodes) {
    oracle->last_save_nodes &= ~nodes;
}

void oracle_check_identity(struct oracle *oracle, int generation, const char *id) {
    CHECK_BETWEEN(generation, 1, oracle->version_count);
    for (int other = 1; other <= oracle->version_count; other++) {
        const char *known = oracle->versions[other].id;
        if (known[0] != '\0' && (strcmp(known, id) == 0) != (other == generation)) {
            FAIL("version %d has the id %s, but version %d has %s", generation, id, other, known);
        }
    }
    memcpy(oracle->versions[generation].id, id, ID_SIZE);
}

/* The newest ancestor of `version` that the run still passes through, whichever of the open
 * decisions take effect. */
static int certain_part(const struct oracle *oracle, int version) {
    for (int number = 1; number <= oracle->decision_count; number++) {
        const struct decision *decision = &oracle->decisions[number];
        while (decision->is_open && !descends_from(oracle, decision->target, version)) {
            version = oracle->versions[version].parent;
        }
    }
    return version;
}

bool oracle_may_lack_data(const struct oracle *oracle) {
    for (int number = 1; number <= oracle->decision_count; number++) {
        const struct decision *decision = &oracle->decisions[number];
        if (decision->is_open && decision->is_rollback) return true;
    }
    return false;
}

void oracle_check_archive(struct oracle *oracle, const struct reply *log, int latest) {
    int head = 0;
    for (int version = 1; version <= oracle->version_count; version++) {
        oracle->versions[version].archived = false;
    }
    for (const struct listed *listed = log->versions; listed < log->versions + log->count;
         listed++) {
        oracle_check_identity(oracle, listed->generation, listed->id);
        oracle->versions[listed->generation].archived = listed->archived;
        if (listed->is_head) head = listed->generation;
    }
    int newest = head;
    while (newest != 0 && !oracle->versions[newest].archived) {
        newest = oracle->versions[newest].parent;
    }
    if (latest != newest) FAIL("the archive lists %d as its latest, but loads %d", newest, latest);
    if (oracle->versions[head].abandoned) FAIL("the archive's head %d is abandoned", head);
    if (!descends_from(oracle, head, certain_part(oracle, oracle->owed_head))) {
        FAIL("the archive's head is %d, but it had reached %d", head, oracle->owed_head);
    }
    int owed = oracle->owed_data;
    if (!descends_from(oracle, latest, owed) && certain_part(oracle, owed) == owed &&
        !oracle_may_lack_data(oracle)) {
        FAIL("the archive's latest is %d, but it had reached %d", latest, owed);
    }
    /* A decision that was made before the archive's head was saved can no longer take effect,
     * unless it is a rollback, which the archive may be showing. */
    for (int number = 1; number <= oracle->decision_count; number++) {
        struct decision *decision = &oracle->decisions[number];
        if (decision->versions_before < (decision->is_rollback ? latest : head)) {
            decision->is_open = false;
        }
    }
    oracle->owed_head = head;
    oracle->archive_latest = oracle->owed_data = latest;
}

const char *oracle_judge_start(const struct oracle *oracle, node_set nodes, int generation) {
    if (oracle->versions[generation].abandoned) return "it undoes a confirmed decision";
    int least = certain_part(oracle, oracle->archive_latest);
    while (least != 0 && !oracle->versions[least].archived) least = oracle->versions[least].parent;
    if (!descends_from(oracle, generation, least)) return "it is behind the archive";
    bool has_last_save =
        __builtin_popcount(nodes & oracle->last_save_nodes) >= oracle->last_save_needs;
    if (has_last_save && !descends_from(oracle, generation, oracle->last_save)) {
        return "it is behind the last save, which these nodes hold";
    }
    return NULL;
}
