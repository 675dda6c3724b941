#include "sites/site_discovery.h"

#include "base/digest.h"
#include "base/map.h"
#include "sites/tier_private.h"

/* Directories with equal keys are one. Of the ranks that may lead it, the first does. */
struct claim {
    uint64_t key;
    bool may_lead;
};

static cairn_status claim_to_read(const struct tier *tier, const struct local_volume *local,
                                  struct claim *claim, cairn_error *error) {
    bool is_remote = volume_traits(volume_address(local->volume)).is_remote;
    uint64_t place[] = {0, is_remote ? 0 : handle_host(tier->handle)->kernel};
    cairn_status status = volume_identify(local->volume, &place[0], error);
    *claim = (struct claim){hash_bytes(place, sizeof place).low, place[0] != 0};
    return status;
}

static cairn_status claim_to_write(struct local_volume *local, struct claim *claim,
                                   cairn_error *error) {
    cairn_status status = volume_create(local->volume, false, error);
    if (status == CAIRN_OK)
        status = volume_try_lock(local->volume, &local->lock, &claim->key, error);
    claim->may_lead = local->lock != NULL;
    return status;
}

static cairn_status number_sites(struct tier *tier, const struct gathered *parts,
                                 cairn_error *error) {

    struct buffer sites = {0};
    struct map keys = {0};
    for (int rank = 0; rank < tier_group(tier)->size; rank++) {
        struct reader reader = parts->of[rank];
        struct site site = {.leader = rank, .domain = get_u64(&reader)};
        tier->nonce = digest_number(tier->nonce, get_u64(&reader));
        while (reader_has_more(&reader)) {
            uint64_t key = get_u64(&reader);
            if (!get_bool(&reader) || map_get(&keys, &key, sizeof key) != MAP_ABSENT) continue;
            put_bytes(&sites, &site, sizeof site);
            if (!map_put(&keys, &key, sizeof key, keys.count)) sites.failed = true;
        }
    }
    struct reader mine = parts->of[tier_group(tier)->rank];
    (void)get_bytes(&mine, 2 * sizeof(uint64_t));
    for (size_t i = 0; i < tier->volume_count; i++) {
        uint64_t key = get_u64(&mine);
        (void)get_bool(&mine);
        size_t site = map_get(&keys, &key, sizeof key);
        tier->volumes[i].site = site != MAP_ABSENT ? site : NO_SITE;
    }
    tier->sites = sites.failed ? NULL : arena_copy(&tier->arena, sites.data, sites.size);
    tier->site_count = tier->sites != NULL ? keys.count : 0;
    for (size_t i = tier->volume_count; i > 0 && tier->sites != NULL; i--) {
        const struct local_volume *local = &tier->volumes[i - 1];
        if (local->site != NO_SITE) tier->sites[local->site].volume = local->volume;
    }
    map_free(&keys);
    buffer_free(&sites);
    return tier->sites != NULL ? CAIRN_OK : fail_memory(error);
}

/* The gather is agreed, but the numbering that follows may fail on one rank. */
static cairn_status exchange_claims(struct tier *tier, bool to_write, cairn_error *error) {
    tier->nonce = (struct hash){0};
    struct buffer mine = {0};
    put_u64(&mine, handle_domain(tier->handle));
    put_u64(&mine, random_id());
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < tier->volume_count && status == CAIRN_OK; i++) {
        struct local_volume *local = &tier->volumes[i];
        struct claim claim = {0};
        if (!to_write) status = claim_to_read(tier, local, &claim, error);
        if (to_write && !local->left_out) status = claim_to_write(local, &claim, error);
        put_u64(&mine, claim.key);
        put_u8(&mine, claim.may_lead);
    }
    struct gathered parts = {0};
    status = group_gather(tier_group(tier), status, &mine, TO_ALL, &parts, error);
    if (status == CAIRN_OK) status = number_sites(tier, &parts, error);
    gathered_free(&parts);
    buffer_free(&mine);
    return status;
}

cairn_status sites_find(struct tier *tier, cairn_error *error) {
    return group_vote(tier_group(tier), exchange_claims(tier, false, error), error);
}

void sites_unlock(struct tier *tier) {
    for (size_t i = 0; i < tier->volume_count; i++) {
        volume_unlock(tier->volumes[i].volume, tier->volumes[i].lock);
        tier->volumes[i].lock = NULL;
    }
}

/* A tag from the shell holds the locks for milliseconds, and should not fail a job's save. */
cairn_status sites_lock(struct tier *tier, cairn_error *error) {
    static const double longest_wait = 30;
    static const double longest_pause = 0.1;
    double patience = tier_group(tier)->timeout / 4;
    double deadline = seconds_monotonic() + (patience < longest_wait ? patience : longest_wait);
    for (;;) {
        cairn_status status = exchange_claims(tier, true, error);
        uint64_t blocked = 0;
        for (size_t i = 0; i < tier->volume_count && status == CAIRN_OK; i++) {
            if (tier->volumes[i].site != NO_SITE || tier->volumes[i].left_out) continue;
            blocked++;
            if (seconds_monotonic() < deadline) continue;
            status = fail(error, CAIRN_BUSY, "another job or command is writing to %s",
                          volume_address(tier->volumes[i].volume));
        }
        status = group_sum(tier_group(tier), status, &blocked, error);
        if (status != CAIRN_OK || blocked == 0) return status;

        /* If two jobs each hold some of the locks, both release them and wait for a random time. */
        sites_unlock(tier);
        status = group_vote(tier_group(tier), CAIRN_OK, error);
        if (status != CAIRN_OK) return status;
        struct hash random = digest_number(tier->nonce, blocked);
        sleep_seconds(longest_pause * (double)(random.low % 100 + 1) / 100);
    }
}
