/* Which ranks share a directory. Readers go by the host and the inode. Writers must be sure,
 * across hosts too, and go by the lock: whoever runs into a peer's lock shares its directory. */
#include "base/numbers.h"
#include "operations/store.h"
#include "volume/directory.h"
#include "volume/lock.h"

bool site_is_mine(const cairn_store *store, const struct site *site) {
    return site->leader == store->group->rank;
}

const char *site_path_here(const cairn_store *store, size_t site) {
    for (size_t i = 0; i < store->directory_count; i++) {
        if (store->directories[i].site == site) return store->directories[i].path;
    }
    return NULL;
}

size_t sites_listed(const cairn_store *store) {
    size_t count = 0;
    for (size_t i = 0; i < store->survey.count; i++) {
        count += catalog_lists(&store->catalog, store->survey.sites[i].id);
    }
    return count;
}

/* Directories with equal keys are one. Of the ranks that may lead it, the first does. */
struct claim {
    uint64_t key;
    bool may_lead;
};

static cairn_status claim_to_read(const cairn_store *store, const struct directory *directory,
                                  struct claim *claim, cairn_error *error) {
    uint64_t place[] = {0, store->common->host.kernel};
    cairn_status status = directory_identify(directory->path, &place[0], error);
    *claim = (struct claim){hash_bytes(place, sizeof place).low, place[0] != 0};
    return status;
}

static cairn_status claim_to_write(struct directory *directory, struct claim *claim,
                                   cairn_error *error) {
    cairn_status status = directory_make(directory->path, error);
    if (status == CAIRN_OK)
        status = lock_try(directory->path, &directory->lock, &claim->key, error);
    claim->may_lead = directory->lock != NULL;
    return status;
}

static cairn_status number_sites(cairn_store *store, const struct gathered *parts,
                                 cairn_error *error) {
    struct survey *survey = &store->survey;
    struct buffer sites = {0};
    struct map keys = {0};
    for (int rank = 0; rank < store->group->size; rank++) {
        struct reader reader = parts->of[rank];
        struct site site = {.leader = rank, .domain = get_u64(&reader)};
        while (reader_has_more(&reader)) {
            uint64_t key = get_u64(&reader);
            if (!get_bool(&reader) || map_get(&keys, &key, sizeof key) != MAP_ABSENT) continue;
            survey->nonce = digest_number(survey->nonce, key);
            put_bytes(&sites, &site, sizeof site);
            if (!map_put(&keys, &key, sizeof key, keys.count)) sites.failed = true;
        }
    }
    struct reader mine = parts->of[store->group->rank];
    (void)get_u64(&mine);
    for (size_t i = 0; i < store->directory_count; i++) {
        uint64_t key = get_u64(&mine);
        (void)get_bool(&mine);
        size_t site = map_get(&keys, &key, sizeof key);
        store->directories[i].site = site != MAP_ABSENT ? site : NO_SITE;
    }
    survey->sites = sites.failed ? NULL : arena_copy(&survey->arena, sites.data, sites.size);
    survey->count = survey->sites != NULL ? keys.count : 0;
    map_free(&keys);
    buffer_free(&sites);
    return survey->sites != NULL ? CAIRN_OK : fail_memory(error);
}

/* The gather is agreed, but the numbering that follows may fail on one rank. */
static cairn_status exchange_claims(cairn_store *store, bool to_write, cairn_error *error) {
    survey_clear(&store->survey);
    struct buffer mine = {0};
    put_u64(&mine, store->domain);
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < store->directory_count && status == CAIRN_OK; i++) {
        struct directory *directory = &store->directories[i];
        struct claim claim = {0};
        if (!to_write) status = claim_to_read(store, directory, &claim, error);
        if (to_write && !directory->left_out) status = claim_to_write(directory, &claim, error);
        put_u64(&mine, claim.key);
        put_u8(&mine, claim.may_lead);
    }
    struct gathered parts = {0};
    status = group_gather(store->group, status, &mine, TO_ALL, &parts, error);
    if (status == CAIRN_OK) status = number_sites(store, &parts, error);
    gathered_free(&parts);
    buffer_free(&mine);
    return status;
}

cairn_status sites_find(cairn_store *store, cairn_error *error) {
    return group_vote(store->group, exchange_claims(store, false, error), error);
}

void sites_unlock(cairn_store *store) {
    for (size_t i = 0; i < store->directory_count; i++) {
        lock_release(store->directories[i].lock);
        store->directories[i].lock = NULL;
    }
}

/* A tag from the shell holds the locks for milliseconds, and should not fail a job's save. */
cairn_status sites_lock(cairn_store *store, cairn_error *error) {
    static const double longest_wait = 30;
    static const double longest_pause = 0.1;
    double patience = store->group->timeout / 4;
    double deadline = seconds_monotonic() + (patience < longest_wait ? patience : longest_wait);
    for (;;) {
        cairn_status status = exchange_claims(store, true, error);
        uint64_t blocked = 0;
        for (size_t i = 0; i < store->directory_count && status == CAIRN_OK; i++) {
            if (store->directories[i].site != NO_SITE || store->directories[i].left_out) continue;
            blocked++;
            if (seconds_monotonic() < deadline) continue;
            status = fail(error, CAIRN_BUSY, "another job or command is writing to %s",
                          store->directories[i].path);
        }
        status = group_sum(store->group, status, &blocked, error);
        if (status != CAIRN_OK || blocked == 0) return status;

        /* Two jobs that each hold a part both let go, and come back at different times. */
        sites_unlock(store);
        status = group_vote(store->group, CAIRN_OK, error);
        if (status != CAIRN_OK) return status;
        struct hash dice = digest_number(store->survey.nonce, blocked);
        sleep_seconds(longest_pause * (double)(dice.low % 100 + 1) / 100);
    }
}
