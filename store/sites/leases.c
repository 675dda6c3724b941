#include "sites/leases.h"

#include "sites/tier_private.h"

struct hold {
    struct version version;
    uint64_t lease_id;
};

void leases_remove_ended(const struct tier *tier, struct volume *volume) {
    struct buffer others = {0};
    cairn_error ignored;
    (void)leases_list(volume, handle_host(tier->handle), REMOVE_ENDED, &others, &ignored);
    buffer_free(&others);
}

static void take_everywhere(struct tier *tier, enum lease_kind kind, uint64_t id,
                            uint64_t version_id) {
    struct lease lease = lease_make(handle_host(tier->handle), kind, id, version_id);
    for (const struct site *site = tier->sites; site < tier->sites + tier->site_count; site++) {
        if (!tier_leads(tier, site) || !site->has_catalog || site->is_silent) continue;
        if (lease_keeper_take(tier->lease_keeper, site->volume, &lease) && kind == LEASE_JOB)
            leases_remove_ended(tier, site->volume);
    }
}

void leases_announce(struct tier *tier, enum lease_kind kind) {
    if (tier->lease_ids[kind] == 0) tier->lease_ids[kind] = tier_derive_id(tier, "lease", kind).low;
    take_everywhere(tier, kind, tier->lease_ids[kind], 0);
}

void leases_end(struct tier *tier, enum lease_kind kind) {
    lease_keeper_give_up(tier->lease_keeper, tier->lease_ids[kind]);
}

bool leases_site_has_rival(const struct tier *tier, struct volume *volume, unsigned rivals) {
    struct buffer leases = {0};
    cairn_error ignored;
    bool has =
        leases_list(volume, handle_host(tier->handle), KEEP_ENDED, &leases, &ignored) != CAIRN_OK;
    for (size_t i = 0; i < buffer_count(&leases, struct lease); i++) {
        const struct lease *lease = &buffer_items(&leases, struct lease)[i];
        has |= (rivals & 1U << lease->kind) != 0 && lease->id != tier->lease_ids[lease->kind];
    }
    buffer_free(&leases);
    return has;
}

cairn_status leases_find_rival(struct tier *tier, unsigned rivals, bool *found,
                               cairn_error *error) {
    uint64_t count = 0;
    for (const struct site *site = tier->sites; site < tier->sites + tier->site_count; site++) {
        if (count == 0 && tier_leads(tier, site) && !site->is_silent)
            count += leases_site_has_rival(tier, site->volume, rivals);
    }
    cairn_status status = group_sum(tier_group(tier), CAIRN_OK, &count, error);
    *found = count > 0;
    return status;
}

static struct hold *find_hold(const struct tier *tier, uint64_t version_id) {
    for (size_t i = buffer_count(&tier->holds, struct hold); i > 0; i--) {
        struct hold *hold = &buffer_items(&tier->holds, struct hold)[i - 1];
        if (hold->version.id == version_id) return hold;
    }
    return NULL;
}

cairn_status leases_hold(struct tier *tier, const struct version *version, cairn_error *error) {
    bool has_rival = false;
    cairn_status status = leases_find_rival(tier, ANY_RIVAL, &has_rival, error);
    if (status != CAIRN_OK) return status;
    uint64_t version_id = version->id;
    /* An earlier hold keeps what has been thinned away since. */
    const struct version *earlier = leases_held(tier, version_id);
    struct hold hold = {earlier != NULL ? *earlier : *version, random_id()};
    hold.version.note = NULL;
    hold.version.metric_count = 0;
    put_bytes(&tier->holds, &hold, sizeof hold);
    bool is_added = !tier->holds.failed;
    tier->holds.failed = false;
    if (is_added && has_rival) take_everywhere(tier, LEASE_READER, hold.lease_id, version_id);
    status = group_vote(tier_group(tier), is_added ? CAIRN_OK : fail_memory(error), error);
    if (status != CAIRN_OK && is_added) leases_release(tier, version_id);
    return status;
}

void leases_release(struct tier *tier, uint64_t version_id) {
    struct hold *hold = find_hold(tier, version_id);
    if (hold == NULL) return;
    lease_keeper_give_up(tier->lease_keeper, hold->lease_id);
    *hold = buffer_items(&tier->holds, struct hold)[buffer_count(&tier->holds, struct hold) - 1];
    tier->holds.size -= sizeof *hold;
}

const struct version *leases_held(const struct tier *tier, uint64_t version_id) {
    const struct hold *hold = find_hold(tier, version_id);
    return hold != NULL ? &hold->version : NULL;
}

void leases_list_held(const struct tier *tier, struct volume *volume, struct buffer *version_ids) {
    struct buffer leases = {0};
    cairn_error ignored;
    (void)leases_list(volume, handle_host(tier->handle), KEEP_ENDED, &leases, &ignored);
    for (size_t i = 0; i < buffer_count(&leases, struct lease); i++) {
        const struct lease *lease = &buffer_items(&leases, struct lease)[i];
        if (lease->kind == LEASE_READER)
            put_bytes(version_ids, &lease->version_id, sizeof(uint64_t));
    }
    for (size_t i = 0; i < buffer_count(&tier->holds, struct hold); i++)
        put_bytes(version_ids, &buffer_items(&tier->holds, struct hold)[i].version.id,
                  sizeof(uint64_t));
    buffer_free(&leases);
}

cairn_status fail_outrun(cairn_error *error) {
    return fail(error, CAIRN_CONFLICT,
                "versions are pruned faster than they can be read; tag one, and read that");
}
