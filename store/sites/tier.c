#include "sites/tier.h"

#include "base/digest.h"
#include "base/numbers.h"
#include "sites/catalog_discovery.h"
#include "sites/site_discovery.h"
#include "sites/tier_private.h"

enum { MOST_DIRECTORIES = 1 << 16 };

cairn_status tier_new(struct handle *handle, const char *address, const char *const *others,
                      size_t other_count, struct tier **tier, cairn_error *error) {
    struct tier *made = *tier = calloc(1, sizeof *made);
    if (made == NULL) return fail_memory(error);
    made->handle = handle;
    if (other_count > MOST_DIRECTORIES || (other_count > 0 && others == NULL)) {
        return fail(error, CAIRN_INVALID, "the list of further directories is not valid");
    }
    if (address == NULL) return CAIRN_OK;
    made->volumes = calloc(other_count + 1, sizeof *made->volumes);
    if (made->volumes == NULL) return fail_memory(error);
    made->volume_count = other_count + 1;
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i <= other_count && status == CAIRN_OK; i++) {
        status = volume_open(i == 0 ? address : others[i - 1], &made->volumes[i].volume, error);
    }
    return status;
}

static void forget_sites(struct tier *tier) {
    for (size_t i = 0; i < tier->candidate_count; i++) catalog_clear(&tier->candidates[i].catalog);
    arena_free(&tier->arena);
    tier->site_count = tier->candidate_count = 0;
}

void tier_free(struct tier *tier) {
    if (tier == NULL) return;
    forget_sites(tier);
    catalog_clear(&tier->catalog);
    index_clear(&tier->index);
    for (size_t i = 0; i < tier->volume_count; i++) volume_close(tier->volumes[i].volume);
    free(tier->volumes);
    free(tier);
}

cairn_status tier_refresh(struct tier *tier, cairn_error *error) {
    forget_sites(tier);
    cairn_status status = sites_find(tier, error);
    return status == CAIRN_OK ? catalogs_discover(tier, &(struct lock_request){0}, error) : status;
}

static void choose_volumes(struct tier *tier, bool only_listed) {
    for (size_t i = 0; i < tier->volume_count; i++) {
        struct local_volume *local = &tier->volumes[i];
        const struct site *site =
            only_listed && local->site != NO_SITE ? &tier->sites[local->site] : NULL;
        local->left_out = only_listed && (site == NULL || !catalog_lists(&tier->catalog, site->id));
        if (local->left_out && (site == NULL || !site->is_repeat)) {
            handle_warn(tier->handle,
                        "%s is not one of the store's directories, and was left alone",
                        volume_address(local->volume));
        }
    }
}

cairn_status tier_lock(struct tier *tier, const struct lock_request *request, cairn_error *error) {
    choose_volumes(tier, request->only_listed);
    forget_sites(tier);
    cairn_status status = sites_lock(tier, error);
    return status == CAIRN_OK ? catalogs_discover(tier, request, error) : status;
}

void tier_unlock(struct tier *tier) {
    sites_unlock(tier);
}

struct handle *tier_handle(const struct tier *tier) {
    return tier->handle;
}

const struct catalog *tier_catalog(const struct tier *tier) {
    return &tier->catalog;
}

cairn_status tier_rules(const struct tier *tier, const struct rules **rules, cairn_error *error) {
    return handle_rules(tier->handle, tier_catalog(tier), rules, error);
}

const struct candidate *tier_candidates(const struct tier *tier, size_t *count) {
    *count = tier->candidate_count;
    return tier->candidates;
}

const cairn_error *tier_refusal(const struct tier *tier) {
    return &tier->refusal;
}

const struct site *tier_sites(const struct tier *tier) {
    return tier->sites;
}

size_t tier_site_count(const struct tier *tier) {
    return tier->site_count;
}

struct volume *tier_volume(const struct tier *tier, size_t site) {
    return site < tier->site_count ? tier->sites[site].volume : NULL;
}

struct volume *tier_home(const struct tier *tier) {
    return tier->volume_count > 0 ? tier->volumes[0].volume : NULL;
}

bool tier_leads_home(const struct tier *tier) {
    return tier->volume_count > 0 && tier->volumes[0].lock != NULL;
}

size_t tier_listed_count(const struct tier *tier) {
    size_t count = 0;
    for (size_t i = 0; i < tier->site_count; i++) {
        count += catalog_lists(tier_catalog(tier), tier->sites[i].id);
    }
    return count;
}

cairn_status tier_has_volume(const struct tier *tier, const struct volume *volume, bool *has,
                             cairn_error *error) {
    uint64_t wanted = 0;
    *has = false;
    cairn_status status = volume_identify(volume, &wanted, error);
    for (size_t i = 0; i < tier->volume_count && wanted != 0 && status == CAIRN_OK; i++) {
        uint64_t own = 0;
        status = volume_identify(tier->volumes[i].volume, &own, error);
        *has |= own == wanted;
    }
    return status;
}

struct index *tier_index(struct tier *tier) {
    return &tier->index;
}

bool tier_met_damage(const struct tier *tier) {
    return tier->met_damage;
}

void tier_note_damage(struct tier *tier, bool met) {
    tier->met_damage = met;
}

struct hash tier_derive_id(const struct tier *tier, const char *purpose, uint64_t index) {
    struct hash id = digest_number(digest_text(tier->nonce, purpose), index);
    id.low = max_u64(id.low, 1);
    return id;
}

void tier_begin_store(struct tier *tier, struct hash store) {
    catalog_clear(&tier->catalog);
    tier->catalog.store = store;
    tier->catalog.id = tier_derive_id(tier, "first catalog", 0).low;
    for (size_t i = 0; i < tier->site_count; i++) {
        tier->sites[i].has_catalog = tier->sites[i].is_current = false;
    }
}

void tier_name_sites(struct tier *tier) {
    for (size_t i = 0; i < tier->site_count; i++) {
        struct site *site = &tier->sites[i];
        if (site->id == 0) site->id = tier_derive_id(tier, "directory", i).low;
        site->is_repeat = site->is_silent = false;
    }
}

void tier_note_joined(struct tier *tier) {
    for (size_t i = 0; i < tier->site_count; i++) tier->sites[i].has_catalog = true;
}

void tier_note_committed(struct tier *tier, struct catalog *catalog) {
    catalog_clear(&tier->catalog);
    tier->catalog = *catalog;
    *catalog = (struct catalog){0};
    for (size_t i = 0; i < tier->site_count; i++) {
        struct site *site = &tier->sites[i];
        site->is_current = true;
        for (size_t twin = 0; twin < TWINS; twin++) {
            site->catalogs[twin] = tier->catalog.id;
            site->damaged[twin] = false;
        }
    }
}
