#include "sites/tier.h"

#include "base/digest.h"
#include "base/numbers.h"
#include "sites/tier_private.h"

enum { MOST_DIRECTORIES = 1 << 16 };

cairn_status tier_new(struct handle *handle, const char *address, const char *const *others,
                      size_t other_count, struct tier **tier, cairn_error *error) {
    struct tier *made = *tier = calloc(1, sizeof *made);
    if (made == NULL) return fail_memory(error);
    made->handle = handle;
    made->lease_keeper = lease_keeper_new();
    if (made->lease_keeper == NULL) return fail_memory(error);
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

void tier_free(struct tier *tier) {
    if (tier == NULL) return;
    lease_keeper_free(tier->lease_keeper);
    buffer_free(&tier->holds);
    arena_free(&tier->arena);
    belief_clear(&tier->belief);
    page_cache_free(&tier->pages);
    layout_clear(&tier->index.layout);
    table_clear(&tier->index.table);
    for (size_t i = 0; i < tier->volume_count; i++) volume_close(tier->volumes[i].volume);
    buffer_free(&tier->first_aliases);
    free(tier->volumes);
    free(tier);
}

struct handle *tier_handle(const struct tier *tier) {
    return tier->handle;
}

void tier_link_archive(struct tier *tier, const struct archive_link *link) {
    tier->link = *link;
}

struct tier *tier_archive(const struct tier *tier) {
    return tier->link.tier;
}

const struct catalog *tier_catalog(const struct tier *tier) {
    return belief_catalog(&tier->belief);
}

const struct catalog *tier_base(const struct tier *tier) {
    return tier->belief.base;
}

uint64_t tier_next_generation(const struct tier *tier) {
    uint64_t next = 0;
    for (size_t i = 0; i < tier->belief.count; i++)
        next = max_u64(next, tier->belief.candidates[i].catalog.generation + 1);
    for (size_t i = 0; i < tier->site_count; i++)
        next = max_u64(next, tier->sites[i].next_generation);
    return next;
}

cairn_status tier_rules(const struct tier *tier, const struct rules **rules, cairn_error *error) {
    return handle_rules(tier->handle, tier_catalog(tier), rules, error);
}

const struct candidate *tier_candidates(const struct tier *tier, size_t *count) {
    *count = tier->belief.count;
    return tier->belief.candidates;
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
    size_t home = tier->volume_count > 0 ? tier->volumes[0].site : NO_SITE;
    return home < tier->site_count && tier_leads(tier, &tier->sites[home]);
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

void tier_name_sites(struct tier *tier) {
    for (size_t i = 0; i < tier->site_count; i++) {
        struct site *site = &tier->sites[i];
        if (site->id == 0) site->id = tier_derive_id(tier, "directory", i).low;
        site->is_repeat = site->is_silent = false;
    }
}

static void note_markers(struct site *site) {
    site->slots[FORMAT_1_A].state = site->slots[FORMAT_1_B].state = SLOT_MARKER;
    site->slots[FORMAT_1_A].commit = site->slots[FORMAT_1_B].commit = 0;
}

void tier_note_joined(struct tier *tier) {
    for (struct site *site = tier->sites; site < tier->sites + tier->site_count; site++) {
        if (!site->has_catalog) note_markers(site);
        site->has_catalog = true;
    }
}

void tier_note_committed(struct tier *tier, struct catalog *catalog) {
    struct belief *belief = &tier->belief;
    for (size_t i = 0; i < belief->count; i++) catalog_clear(&belief->candidates[i].catalog);
    catalog_clear(&belief->merged);
    belief->candidates[0] = (struct candidate){*catalog, .confirmed = true};
    belief->count = 1;
    belief->base = &belief->candidates[0].catalog;
    for (struct site *site = tier->sites; site < tier->sites + tier->site_count; site++) {
        site->is_current = true;
        note_markers(site);
        for (uint32_t twin = 0; twin < TWINS; twin++) {
            site->slots[NEWEST_A + twin] =
                (struct slot_summary){SLOT_SOUND,
                                      {catalog->generation, twin, FILE_CATALOG},
                                      commit_id(catalog->run, catalog->generation)};
        }
    }
    *catalog = (struct catalog){0};
}
