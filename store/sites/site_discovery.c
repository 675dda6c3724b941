#include "sites/site_discovery.h"

#include "base/digest.h"
#include "base/map.h"
#include "base/numbers.h"
#include "sites/aliases.h"
#include "sites/tier_private.h"

/* Local. `place` is 0 if the volume does not exist. */
static cairn_status find_place(const struct tier *tier, const struct volume *volume,
                               uint64_t *place, cairn_error *error) {
    bool is_remote = volume_traits(volume_address(volume)).is_remote;
    uint64_t numbers[] = {0, is_remote ? 0 : handle_host(tier->handle)->kernel};
    cairn_status status = volume_identify(volume, &numbers[0], error);
    *place = numbers[0] != 0 ? max_u64(hash_bytes(numbers, sizeof numbers).low, 1) : 0;
    return status;
}

/* Local. Of the ranks that see a place, the first leads it. */
static cairn_status number_sites(struct tier *tier, const struct gathered *parts,
                                 cairn_error *error) {
    struct buffer sites = {0};
    struct map places = {0};
    for (int rank = 0; rank < tier_group(tier)->size; rank++) {
        struct reader reader = parts->of[rank];
        struct site site = {.leader = rank, .domain = get_u64(&reader)};
        tier->nonce = digest_number(tier->nonce, get_u64(&reader));
        while (reader_has_more(&reader)) {
            uint64_t place = get_u64(&reader);
            if (place == 0 || map_get(&places, &place, sizeof place) != MAP_ABSENT) continue;
            tier->places = digest_number(tier->places, place);
            put_bytes(&sites, &site, sizeof site);
            if (!map_put(&places, &place, sizeof place, places.count)) sites.failed = true;
        }
    }
    struct reader mine = parts->of[tier_group(tier)->rank];
    (void)get_bytes(&mine, 2 * sizeof(uint64_t));
    for (size_t i = 0; i < tier->volume_count; i++) {
        uint64_t place = get_u64(&mine);
        size_t site = map_get(&places, &place, sizeof place);
        tier->volumes[i].site = site != MAP_ABSENT ? site : NO_SITE;
    }
    tier->sites = sites.failed ? NULL : arena_copy(&tier->arena, sites.data, sites.size);
    tier->site_count = tier->sites != NULL ? places.count : 0;
    for (size_t i = tier->volume_count; i > 0 && tier->sites != NULL; i--) {
        const struct local_volume *local = &tier->volumes[i - 1];
        if (local->site != NO_SITE) tier->sites[local->site].volume = local->volume;
    }
    map_free(&places);
    buffer_free(&sites);
    return tier->sites != NULL ? CAIRN_OK : fail_memory(error);
}

/* Local. */
static cairn_status make_place(const struct tier *tier, struct volume *volume, uint64_t *place,
                               cairn_error *error) {
    cairn_status status = volume_create(volume, false, error);
    if (status == CAIRN_OK) status = find_place(tier, volume, place, error);
    if (status != CAIRN_OK || *place != 0) return status;
    return fail(error, CAIRN_IO, "cannot create %s: it has vanished, or is a link to nothing",
                volume_address(volume));
}

static cairn_status exchange_places(struct tier *tier, bool to_write, cairn_error *error) {
    tier->nonce = tier->places = (struct hash){0};
    struct buffer mine = {0};
    put_u64(&mine, handle_domain(tier->handle));
    put_u64(&mine, random_id());
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < tier->volume_count && status == CAIRN_OK; i++) {
        const struct local_volume *local = &tier->volumes[i];
        uint64_t place = 0;
        if (!to_write) status = find_place(tier, local->volume, &place, error);
        if (to_write && !local->left_out) status = make_place(tier, local->volume, &place, error);
        put_u64(&mine, place);
    }
    struct gathered parts = {0};
    status = group_gather(tier_group(tier), status, &mine, TO_ALL, &parts, error);
    if (status == CAIRN_OK) status = number_sites(tier, &parts, error);
    gathered_free(&parts);
    buffer_free(&mine);
    return group_vote(tier_group(tier), status, error);
}

cairn_status sites_find(struct tier *tier, cairn_error *error) {
    return exchange_places(tier, false, error);
}

/* Whether this is the volume through which this rank leads a site. */
static bool is_led(const struct tier *tier, const struct local_volume *local) {
    if (local->site >= tier->site_count) return false;
    const struct site *site = &tier->sites[local->site];
    return tier_leads(tier, site) && site->volume == local->volume;
}

/* Directories that were copied by hard links have one lock file. A leader that finds another of its
 * own job holding that goes on without. */
static cairn_status check_holders(struct tier *tier, cairn_error *error) {
    struct buffer mine = {0};
    struct gathered parts = {0};
    struct map own_tokens = {0};
    for (size_t i = 0; i < tier->volume_count; i++) {
        if (tier->volumes[i].lock != NULL) put_u64(&mine, tier->volumes[i].holder);
    }
    cairn_status status = group_gather(tier_group(tier), CAIRN_OK, &mine, TO_ALL, &parts, error);
    for (int rank = 0; rank < tier_group(tier)->size && status == CAIRN_OK; rank++) {
        while (reader_has_more(&parts.of[rank]) && status == CAIRN_OK) {
            uint64_t token = get_u64(&parts.of[rank]);
            if (!map_put(&own_tokens, &token, sizeof token, 0)) status = fail_memory(error);
        }
    }
    for (size_t i = 0; i < tier->volume_count && status == CAIRN_OK; i++) {
        const struct local_volume *local = &tier->volumes[i];
        if (is_led(tier, local) &&
            map_get(&own_tokens, &local->holder, sizeof local->holder) == MAP_ABSENT) {
            status = fail(error, CAIRN_BUSY, "another job or command is writing to %s",
                          volume_address(local->volume));
        }
    }
    map_free(&own_tokens);
    gathered_free(&parts);
    buffer_free(&mine);
    return group_vote(tier_group(tier), status, error);
}

static cairn_status try_locks(struct tier *tier, cairn_error *error) {
    uint64_t refused = 0;
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < tier->volume_count && status == CAIRN_OK; i++) {
        struct local_volume *local = &tier->volumes[i];
        if (!is_led(tier, local)) continue;
        status = volume_try_lock(local->volume, &local->lock, &local->holder, error);
        refused += local->lock == NULL;
    }
    status = group_sum(tier_group(tier), status, &refused, error);
    return status == CAIRN_OK && refused > 0 ? check_holders(tier, error) : status;
}

static void release_locks(struct tier *tier) {
    for (size_t i = 0; i < tier->volume_count; i++) {
        volume_unlock(tier->volumes[i].volume, tier->volumes[i].lock);
        tier->volumes[i].lock = NULL;
    }
}

cairn_status sites_lock(struct tier *tier, const struct lock_request *request, cairn_error *error) {
    static const double longest_pause = 0.1;
    double deadline = seconds_monotonic() + request->patience;
    for (;;) {
        cairn_status status = exchange_places(tier, true, error);
        if (status == CAIRN_OK) status = aliases_merge(tier, error);
        bool has_sites = status == CAIRN_OK;
        if (has_sites) status = try_locks(tier, error);
        if (status != CAIRN_BUSY) return status;

        /* If two jobs each hold some of the locks, both release them and wait for a random time. */
        release_locks(tier);
        uint64_t late = seconds_monotonic() >= deadline;
        status = group_sum(tier_group(tier), CAIRN_OK, &late, error);
        if (status != CAIRN_OK) return status;
        if (late > 0) return has_sites && request->may_pass ? CAIRN_OK : CAIRN_BUSY;
        sleep_seconds(longest_pause * (double)(tier->nonce.low % 100 + 1) / 100);
    }
}

void sites_unlock(struct tier *tier) {
    release_locks(tier);
    for (size_t i = tier->volume_count; i > 0; i--) {
        const struct local_volume *local = &tier->volumes[i - 1];
        bool is_in_use = local->site < tier->site_count && tier->sites[local->site].is_current;
        if (!local->left_out && !is_in_use) volume_undo_create(local->volume);
    }
}
