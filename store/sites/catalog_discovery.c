#include "sites/catalog_discovery.h"

#include "format/store_files.h"
#include "sites/catalog_choice.h"
#include "sites/orphans.h"

/* A few repeats may be copies that differ. Many are hosts that mount one file system, which should
 * not each list it, and tell all ranks. */
enum { MOST_LISTING = 3 };

struct discovery {
    struct tier *tier;
    const struct lock_request *request;
    struct catalog_files *files; /* By site. Only its leader has read them. */
    struct belief belief;
    cairn_error foreign; /* This rank's; see orphan_examine(). */
};

/* Local. */
static cairn_status read_catalogs(struct site *site, struct catalog_files *files,
                                  cairn_error *error) {
    cairn_status status = catalog_files_read(site->volume, files, error);
    memcpy(site->slots, files->slots, sizeof site->slots);
    site->id = files->directory;
    site->next_generation = files->next_generation;
    return status;
}

/* Local. */
static cairn_status examine_site(struct discovery *discovery, size_t index, cairn_error *error) {
    struct site *site = &discovery->tier->sites[index];
    struct catalog_files *files = &discovery->files[index];
    site->address = volume_address(site->volume);
    site->host = handle_host(discovery->tier->handle)->name;
    cairn_status status = read_catalogs(site, files, error);
    if (status == CAIRN_OK && !site_has_sound_catalog(site)) {
        status = orphan_examine(site, &discovery->foreign, error);
        /* A writer may have created the store between the two looks. */
        if (status == CAIRN_OK && site->has_data) status = read_catalogs(site, files, error);
    }
    const char *keep = discovery->request->keep;
    site->kept = false;
    return status == CAIRN_OK && keep != NULL ? site_has_name(site, keep, &site->kept, error)
                                              : status;
}

static void put_site(struct buffer *buffer, const struct site *site) {
    put_text(buffer, site->address);
    put_text(buffer, site->host);
    put_u64(buffer, site->id);
    for (size_t slot = 0; slot < CATALOG_SLOTS; slot++) {
        put_u8(buffer, site->slots[slot].state);
        put_file(buffer, site->slots[slot].file);
        put_u64(buffer, site->slots[slot].commit);
    }
    put_u64(buffer, site->next_generation);
    put_u8(buffer, site->has_data);
    put_hash(buffer, site->data_of);
    put_u8(buffer, site->kept);
}

static const char *get_string(struct reader *reader, struct arena *arena) {
    const char *text = get_text(reader, MAX_ADDRESS);
    return arena_string(arena, text != NULL ? text : "");
}

static void get_site(struct reader *reader, struct arena *arena, struct site *site) {
    *site = (struct site){.leader = site->leader, .volume = site->volume, .domain = site->domain};
    site->address = get_string(reader, arena);
    site->host = get_string(reader, arena);
    site->id = get_u64(reader);
    for (size_t slot = 0; slot < CATALOG_SLOTS; slot++) {
        site->slots[slot].state = get_u8(reader);
        site->slots[slot].file = get_file(reader);
        site->slots[slot].commit = get_u64(reader);
    }
    site->next_generation = get_u64(reader);
    site->has_data = get_bool(reader);
    site->data_of = get_hash(reader);
    site->kept = get_bool(reader);
}

static cairn_status share_sites(struct discovery *discovery, cairn_status status,
                                cairn_error *error) {
    struct tier *tier = discovery->tier;
    struct buffer mine = {0};
    for (size_t i = 0; i < tier->site_count && status == CAIRN_OK; i++) {
        if (!tier_leads(tier, &tier->sites[i])) continue;
        status = examine_site(discovery, i, error);
        put_site(&mine, &tier->sites[i]);
    }
    struct gathered parts = {0};
    status =
        keep_failure(status, group_gather(tier_group(tier), status, &mine, TO_ALL, &parts, error));
    if (status == CAIRN_OK) {
        for (size_t i = 0; i < tier->site_count; i++) {
            get_site(&parts.of[tier->sites[i].leader], &tier->arena, &tier->sites[i]);
        }
        status =
            group_vote(tier_group(tier), tier->arena.failed ? fail_memory(error) : CAIRN_OK, error);
    }
    gathered_free(&parts);
    buffer_free(&mine);
    return status;
}

static cairn_status fetch_candidate(struct discovery *discovery, size_t site, size_t slot,
                                    cairn_error *error) {
    struct tier *tier = discovery->tier;
    struct candidate *candidate = &discovery->belief.candidates[discovery->belief.count++];
    candidate->site = site;
    const struct candidate *known =
        belief_find(&tier->belief, tier->sites[site].slots[slot].commit);
    if (known != NULL) {
        candidate->catalog = known->catalog;
        candidate->catalog.arena = (struct arena){0}; /* Borrowed, until adopt(). */
        return CAIRN_OK;
    }
    struct buffer *bytes = &discovery->files[site].encodings[slot];
    cairn_status status =
        group_broadcast(tier_group(tier), CAIRN_OK, tier->sites[site].leader, bytes, error);
    if (status != CAIRN_OK) return status;
    status =
        catalog_decode(&candidate->catalog, slot_format(slot), bytes->data, bytes->size, error);
    if (status == CAIRN_UNSUPPORTED) error_prefix(error, "%s: ", tier->sites[site].address);
    return group_vote(tier_group(tier), status, error);
}

/* Mostly there is one distinct catalog, and all ranks have it. */
static cairn_status fetch_candidates(struct discovery *discovery, cairn_error *error) {
    for (size_t site = 0; site < discovery->tier->site_count; site++) {
        for (size_t slot = 0; slot < CATALOG_SLOTS; slot++) {
            uint64_t commit = discovery->tier->sites[site].slots[slot].commit;
            if (commit == 0) continue;
            if (belief_find(&discovery->belief, commit) == NULL) {
                cairn_status status = fetch_candidate(discovery, site, slot, error);
                if (status != CAIRN_OK) return status;
            }
            struct candidate *candidate = belief_find(&discovery->belief, commit);
            if (candidate == NULL)
                return fail(error, CAIRN_DAMAGED, "a catalog changed in transit");
            candidate->confirmed |= slot_confirms(slot);
        }
    }
    return CAIRN_OK;
}

/* Local. */
static void classify_site(struct tier *tier, size_t index, size_t first_with_id) {
    struct site *site = &tier->sites[index];
    for (size_t slot = 0; slot < CATALOG_SLOTS; slot++) {
        const struct candidate *held = belief_find(&tier->belief, site->slots[slot].commit);
        site->has_catalog |=
            held != NULL && hash_equal(held->catalog.store, tier_catalog(tier)->store);
        site->is_current |= held != NULL && &held->catalog == tier->belief.base;
        if (site->slots[slot].state != SLOT_DAMAGED) continue;
        handle_warn(tier->handle, "%s on rank %d is damaged; the next change replaces it",
                    file_address(site->address, site->slots[slot].file).text, site->leader);
    }
    site->is_repeat = first_with_id != MAP_ABSENT;
    site->original = first_with_id;
    if (site->is_repeat) site->is_silent = ++tier->sites[site->original].repeats > MOST_LISTING;
    if (!site->has_catalog || site->is_repeat) site->id = 0;
}

/* Local. A site that has no catalog of this store gives up its id, and so is repeated by none. */
static cairn_status classify_sites(struct tier *tier, cairn_error *error) {
    struct map firsts = {0};
    bool fits = true;
    for (size_t i = 0; i < tier->site_count; i++) {
        const uint64_t *id = &tier->sites[i].id;
        classify_site(tier, i, map_get(&firsts, id, sizeof *id));
        if (*id != 0) fits &= map_put(&firsts, id, sizeof *id, i);
    }
    map_free(&firsts);
    return fits ? CAIRN_OK : fail_memory(error);
}

/* Local. */
static void adopt(struct tier *tier, struct belief *belief) {
    for (size_t i = 0; i < belief->count; i++) {
        struct catalog *catalog = &belief->candidates[i].catalog;
        struct candidate *lender =
            belief_find(&tier->belief, commit_id(catalog->run, catalog->generation));
        if (lender == NULL) continue;
        catalog->arena = lender->catalog.arena;
        lender->catalog.arena = (struct arena){0};
    }
    belief_clear(&tier->belief);
    tier->belief = *belief;
    *belief = (struct belief){0};
}

/* Local. A folder with other files in it, such as a new node's log, may join a store but not begin
 * one: with no store to go by, its name is more likely a mistake. */
static cairn_status choose(struct discovery *discovery, cairn_error *error) {
    struct belief *belief = &discovery->belief;
    cairn_status status =
        catalog_choose(discovery->tier, belief, discovery->request->for_repair, error);
    if (status != CAIRN_OK || discovery->foreign.status == CAIRN_OK ||
        catalog_has_store(belief_catalog(belief))) {
        return status;
    }
    *error = discovery->foreign;
    return error_status(error);
}

cairn_status catalogs_discover(struct tier *tier, const struct lock_request *request,
                               cairn_error *error) {
    struct discovery discovery = {tier, request,
                                  .files = calloc(tier->site_count + 1, sizeof *discovery.files)};
    struct belief *belief = &discovery.belief;
    belief->candidates = calloc(CATALOG_SLOTS * tier->site_count + 1, sizeof *belief->candidates);
    bool needs_repair = false;
    cairn_status status =
        discovery.files != NULL && belief->candidates != NULL ? CAIRN_OK : fail_memory(error);
    status = share_sites(&discovery, status, error);
    if (status == CAIRN_OK) status = fetch_candidates(&discovery, error);
    if (status == CAIRN_OK) {
        status = group_vote(tier_group(tier), choose(&discovery, error), error);
    }
    if (status == CAIRN_OK)
        status = orphans_check(tier, belief, request->for_repair, &needs_repair, error);
    if (status == CAIRN_OK) {
        adopt(tier, belief);
        status = group_vote(tier_group(tier), classify_sites(tier, error), error);
    }

    error_clear(&tier->refusal);
    if (status == CAIRN_DIVERGED || needs_repair) tier->refusal = *error;
    belief_clear(belief);
    for (size_t i = 0; discovery.files != NULL && i < tier->site_count; i++)
        catalog_files_free(&discovery.files[i]);
    free(discovery.files);
    return status;
}
