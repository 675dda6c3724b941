#include "sites/catalog_discovery.h"

#include <stdlib.h>

#include "format/document.h"
#include "format/sealed_reader.h"
#include "format/store_files.h"
#include "sites/inventory_gather.h"
#include "sites/tier_private.h"

/* A few repeats may be copies that differ. Many are hosts that mount one file system, which should
 * not each list it, and tell all ranks. */
enum { MOST_LISTING = 3 };

/* The catalog files of one site that this rank leads. */
struct found {
    struct buffer twins[TWINS];
};

struct discovery {
    struct tier *tier;

    bool for_repair;
    bool needs_repair;   /* It failed in a way that a repair can settle. */
    uint64_t keep;       /* The identity of the directory to keep, or 0. */
    struct found *found; /* By site. */
};

static bool has_sound_catalog(const struct site *site) {
    return site->catalogs[TWIN_A] != 0 || site->catalogs[TWIN_B] != 0;
}

static cairn_status read_catalogs(struct site *site, struct found *found, cairn_error *error) {
    for (uint32_t twin = TWINS; twin-- > 0;) {
        struct file_label label = {.file = {.slot = twin, .kind = FILE_CATALOG}};
        struct buffer *bytes = &found->twins[twin];
        cairn_status status = document_read(site->volume, &label, bytes, error);
        site->damaged[twin] = status == CAIRN_DAMAGED;
        if (status == CAIRN_OK) {
            site->id = label.file.id;
            site->catalogs[twin] = catalog_peek_id(bytes->data, bytes->size);
        } else if (status != CAIRN_DAMAGED && status != CAIRN_NOT_FOUND) {
            return status;
        }
    }
    return CAIRN_OK;
}

/* Without a catalog, only the seals can say whose the data is. */
static cairn_status look_for_data(struct site *site, cairn_error *error) {
    struct file_listing listing = {0};
    cairn_status status = files_list(site->volume, &listing, error);
    if (status == CAIRN_OK) status = files_check_not_foreign(site->volume, &listing, error);

    for (size_t i = 0; i < listing.count && status == CAIRN_OK && site->data_of.low == 0; i++) {
        struct file_id id = listing.files[i].file;
        if (id.kind == FILE_CATALOG || listing.files[i].is_draft) continue;
        site->has_data = true;
        struct sealed_file file;
        status = sealed_open(&file, site->volume, (struct file_label){.file = id}, error);
        if (status == CAIRN_OK) site->data_of = file.seal.label.store;
        if (status == CAIRN_DAMAGED || status == CAIRN_NOT_FOUND) status = CAIRN_OK;
        sealed_close(&file);
    }
    file_listing_free(&listing);
    return status;
}

static cairn_status examine_site(struct discovery *s, size_t index, cairn_error *error) {
    struct site *site = &s->tier->sites[index];
    site->address = volume_address(site->volume);
    uint64_t identity = 0;
    cairn_status status = s->keep != 0 ? volume_identify(site->volume, &identity, error) : CAIRN_OK;
    site->kept = s->keep != 0 && identity == s->keep;
    if (status == CAIRN_OK) status = read_catalogs(site, &s->found[index], error);
    if (status != CAIRN_OK || has_sound_catalog(site)) return status;
    status = look_for_data(site, error);
    /* A writer may have created the store between the two looks. */
    if (status == CAIRN_OK && site->has_data) status = read_catalogs(site, &s->found[index], error);
    return status;
}

static void put_site(struct buffer *buffer, const struct site *site) {
    put_text(buffer, site->address);
    put_u64(buffer, site->id);
    for (size_t twin = 0; twin < TWINS; twin++) {
        put_u64(buffer, site->catalogs[twin]);
        put_u8(buffer, site->damaged[twin]);
    }
    put_u8(buffer, site->has_data);
    put_hash(buffer, site->data_of);
    put_u8(buffer, site->kept);
}

static void get_site(struct reader *reader, struct arena *arena, struct site *site) {
    const char *path = get_text(reader, MAX_ADDRESS);
    site->address = arena_string(arena, path != NULL ? path : "");
    site->id = get_u64(reader);
    for (size_t twin = 0; twin < TWINS; twin++) {
        site->catalogs[twin] = get_u64(reader);
        site->damaged[twin] = get_bool(reader);
    }
    site->has_data = get_bool(reader);
    site->data_of = get_hash(reader);
    site->kept = get_bool(reader);
}

static cairn_status share_sites(struct discovery *s, cairn_status status, cairn_error *error) {
    struct tier *tier = s->tier;
    struct buffer mine = {0};
    for (size_t i = 0; i < tier->site_count && status == CAIRN_OK; i++) {
        if (!tier_leads(s->tier, &tier->sites[i])) continue;
        status = examine_site(s, i, error);
        put_site(&mine, &tier->sites[i]);
    }
    struct gathered parts = {0};
    status = keep_failure(status,
                          group_gather(tier_group(s->tier), status, &mine, TO_ALL, &parts, error));
    if (status == CAIRN_OK) {
        for (size_t i = 0; i < tier->site_count; i++) {
            get_site(&parts.of[tier->sites[i].leader], &tier->arena, &tier->sites[i]);
        }
        tier->candidates = arena_new(&tier->arena, struct candidate, TWINS * tier->site_count);
        status = tier->arena.failed ? fail_memory(error) : CAIRN_OK;
        status = group_vote(tier_group(s->tier), status, error);
    }
    gathered_free(&parts);
    buffer_free(&mine);
    return status;
}

static struct candidate *find_candidate(const struct tier *tier, uint64_t id) {
    for (size_t i = 0; i < tier->candidate_count; i++) {
        if (tier->candidates[i].catalog.id == id) return &tier->candidates[i];
    }
    return NULL;
}

static cairn_status fetch_candidate(struct discovery *s, size_t site, size_t twin,
                                    cairn_error *error) {
    struct tier *tier = s->tier;
    struct candidate *candidate = &s->tier->candidates[s->tier->candidate_count++];
    candidate->site = site;
    if (s->tier->sites[site].catalogs[twin] == tier->catalog.id) {
        candidate->catalog = tier->catalog;
        candidate->catalog.arena = (struct arena){0}; /* Borrowed. */
        return CAIRN_OK;
    }
    struct buffer *bytes = &s->found[site].twins[twin];
    cairn_status status =
        group_broadcast(tier_group(tier), CAIRN_OK, s->tier->sites[site].leader, bytes, error);
    if (status != CAIRN_OK) return status;
    status = catalog_decode(&candidate->catalog, bytes->data, bytes->size, error);
    return group_vote(tier_group(tier), status, error);
}

/* Give every rank each distinct catalog that it lacks. Mostly there is one, and all have it. */
static cairn_status fetch_candidates(struct discovery *s, cairn_error *error) {
    for (size_t site = 0; site < s->tier->site_count; site++) {
        for (size_t twin = 0; twin < TWINS; twin++) {
            uint64_t id = s->tier->sites[site].catalogs[twin];
            if (id == 0) continue;
            if (find_candidate(s->tier, id) == NULL) {
                cairn_status status = fetch_candidate(s, site, twin, error);
                if (status != CAIRN_OK) return status;
            }
            struct candidate *candidate = find_candidate(s->tier, id);
            if (candidate == NULL)
                return fail(error, CAIRN_DAMAGED, "a catalog changed in transit");
            candidate->confirmed |= twin == TWIN_B;
        }
    }
    return CAIRN_OK;
}

static void name_site(const struct discovery *s, size_t index, cairn_error *error) {
    const struct site *site = &s->tier->sites[index];
    error_append(error, "%s", site->address);
    if (tier_group(s->tier)->size > 1) error_append(error, " on rank %d", site->leader);
}

static cairn_status refuse_pair(const struct discovery *s, cairn_status status, size_t a, size_t b,
                                cairn_error *error) {
    error_set(error, status, "the directories ");
    name_site(s, a, error);
    error_append(error, " and ");
    name_site(s, b, error);
    error_append(error, status == CAIRN_DIVERGED
                            ? " hold histories that have diverged; choose one with `cairn repair "
                              "--keep DIRECTORY`"
                            : " belong to different stores");
    if (status == CAIRN_DIVERGED && s->for_repair) {
        error_append(error, " (this repair names no directory with one of them)");
    }
    return status;
}

/* The newest catalog of the sites that a repair keeps, if it includes all of theirs. */
static const struct candidate *choose_kept(const struct tier *tier) {
    const struct candidate *best = NULL;
    for (size_t i = 0; i < tier->site_count; i++) {
        const struct site *site = &tier->sites[i];
        if (!site->kept || !has_sound_catalog(site)) continue;
        size_t twin = site->catalogs[TWIN_A] != 0 ? TWIN_A : TWIN_B;
        const struct candidate *other = find_candidate(tier, site->catalogs[twin]);
        if (best == NULL || lineage_includes(&other->catalog, best->catalog.id)) {
            best = other;
        } else if (!lineage_includes(&best->catalog, other->catalog.id)) {
            return NULL;
        }
    }
    return best;
}

static cairn_status choose(struct discovery *s, struct candidate **chosen, cairn_error *error) {
    struct candidate *candidates = s->tier->candidates;
    if (s->tier->candidate_count == 0) return CAIRN_OK;
    struct choice choice = lineage_choose(candidates, s->tier->candidate_count);
    const struct candidate *kept = s->for_repair ? choose_kept(s->tier) : NULL;
    if (choice.verdict == CHOICE_DIVERGED && kept != NULL && kept->catalog.generation > 0) {
        choice = (struct choice){.verdict = CHOICE_MADE, .chosen = (size_t)(kept - candidates)};
    }
    *chosen = &candidates[choice.chosen];
    if (choice.verdict == CHOICE_MADE) return CAIRN_OK;
    return refuse_pair(s, choice.verdict == CHOICE_FOREIGN ? CAIRN_NOT_A_STORE : CAIRN_DIVERGED,
                       (*chosen)->site, candidates[choice.rival].site, error);
}

static cairn_status list_unknown_tables(const struct discovery *s, const struct catalog *catalog,
                                        struct buffer *found, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (uint32_t site = 0; site < s->tier->site_count && status == CAIRN_OK; site++) {
        if (!tier_leads(s->tier, &s->tier->sites[site])) continue;
        struct file_listing listing = {0};
        status = files_list(s->tier->sites[site].volume, &listing, error);
        for (size_t i = 0; i < listing.count; i++) {
            struct file_id file = listing.files[i].file;
            if (file.kind != FILE_TABLE || listing.files[i].is_draft ||
                catalog_find(catalog, file.id) != NULL)
                continue;
            put_copy(found, (struct copy){.file = file, .site = site});
        }
        file_listing_free(&listing);
    }
    return status;
}

/* A directory that has lost its catalogs may have gone on after the others. Its unknown versions
 * are a killed save's only if a directory with a catalog has them too, and never published them. */
static cairn_status check_unknown_versions(const struct discovery *s, const struct catalog *catalog,
                                           cairn_error *error) {
    const struct site *sites = s->tier->sites;
    struct buffer found = {0};
    struct inventory unknown = {0};
    cairn_status status = list_unknown_tables(s, catalog, &found, error);
    status = inventory_share(s->tier, status, &found, s->tier->site_count, &unknown, error);
    struct copies all = inventory_all(&unknown);
    for (size_t i = 0; i < all.count && status == CAIRN_OK; i++) {
        struct copies same = inventory_find(&unknown, all.items[i].file);
        bool explained = false;
        for (size_t j = 0; j < same.count; j++)
            explained |= has_sound_catalog(&sites[same.items[j].site]);
        if (explained) continue;
        status = fail(error, CAIRN_DAMAGED, "the directory ");
        name_site(s, all.items[i].site, error);
        error_append(error, " has lost its catalog, and holds a version that no other knows; bring "
                            "the directories that do, or give it up with `cairn repair`");
    }
    inventory_free(&unknown);
    buffer_free(&found);
    return status;
}

/* Lost data must never look like a store that has no checkpoint. */
static cairn_status check_orphans(struct discovery *s, const struct candidate *chosen,
                                  cairn_error *error) {
    bool any = false;
    bool has_history = chosen != NULL && chosen->catalog.generation > 0;
    for (size_t i = 0; i < s->tier->site_count; i++) {
        const struct site *site = &s->tier->sites[i];
        if (has_sound_catalog(site) || (!site->has_data && !site->damaged[TWIN_B])) continue;
        any = true;
        if (!has_history) {
            error_set(error, CAIRN_DAMAGED, "the directory ");
            name_site(s, i, error);
            error_append(error, " holds a store's files, but its catalog.a and catalog.b are "
                                "damaged or missing, and no other directory has the history");
            return CAIRN_DAMAGED;
        }
        if (site->data_of.low != 0 && !hash_equal(site->data_of, chosen->catalog.store)) {
            return refuse_pair(s, CAIRN_NOT_A_STORE, chosen->site, i, error);
        }
    }
    if (!any || s->for_repair) return CAIRN_OK;
    cairn_status status = check_unknown_versions(s, &chosen->catalog, error);
    s->needs_repair = status == CAIRN_DAMAGED;
    return status;
}

static void judge_site(const struct discovery *s, size_t index) {
    const struct catalog *catalog = &s->tier->catalog;
    struct site *site = &s->tier->sites[index];
    for (uint32_t twin = 0; twin < TWINS; twin++) {
        const struct candidate *held = find_candidate(s->tier, site->catalogs[twin]);
        site->has_catalog |= held != NULL && hash_equal(held->catalog.store, catalog->store);
        site->is_current |= held != NULL && held->catalog.id == catalog->id;
        if (!site->damaged[twin]) continue;
        struct file_id file = {.slot = twin, .kind = FILE_CATALOG};
        handle_warn(s->tier->handle, "%s on rank %d is damaged; the next change replaces it",
                    file_address(site->address, file).text, site->leader);
    }
    for (size_t i = 0; i < index && site->id != 0 && !site->is_repeat; i++) {
        site->is_repeat = s->tier->sites[i].id == site->id;
        site->original = i;
    }
    if (site->is_repeat) site->is_silent = ++s->tier->sites[site->original].repeats > MOST_LISTING;
    if (!site->has_catalog || site->is_repeat) site->id = 0;
}

static void adopt(struct discovery *s, struct candidate *chosen) {
    struct tier *tier = s->tier;
    if (chosen == NULL || chosen->catalog.id != tier->catalog.id) {
        /* The old catalog may be borrowed as a candidate, which then takes over its memory. */
        struct candidate *old = find_candidate(s->tier, tier->catalog.id);
        if (old != NULL) {
            old->catalog.arena = tier->catalog.arena;
            tier->catalog.arena = (struct arena){0};
        }
        catalog_clear(&tier->catalog);
        if (chosen != NULL) {
            tier->catalog = chosen->catalog;
            chosen->catalog.arena = (struct arena){0};
        }
    }
    for (size_t i = 0; i < s->tier->site_count; i++) judge_site(s, i);
}

static cairn_status read_history(struct discovery *s, cairn_status status, cairn_error *error) {
    s->found = calloc(s->tier->site_count + 1, sizeof *s->found);
    if (status == CAIRN_OK && s->found == NULL) status = fail_memory(error);
    struct candidate *chosen = NULL;
    status = share_sites(s, status, error);
    if (status == CAIRN_OK) status = fetch_candidates(s, error);
    if (status == CAIRN_OK) status = choose(s, &chosen, error);
    if (status == CAIRN_OK) status = check_orphans(s, chosen, error);
    if (status == CAIRN_OK) adopt(s, chosen);
    error_clear(&s->tier->refusal);
    if (status == CAIRN_DIVERGED || s->needs_repair) s->tier->refusal = *error;
    for (size_t i = 0; s->found != NULL && i < s->tier->site_count; i++) {
        for (size_t twin = 0; twin < TWINS; twin++) buffer_free(&s->found[i].twins[twin]);
    }
    free(s->found);
    return status;
}

cairn_status catalogs_discover(struct tier *tier, const struct lock_request *request,
                               cairn_error *error) {
    struct discovery discovery = {tier, .for_repair = request->for_repair};
    struct volume *keep = NULL;
    cairn_status status =
        request->keep != NULL ? volume_open(request->keep, &keep, error) : CAIRN_OK;
    if (keep != NULL) status = volume_identify(keep, &discovery.keep, error);
    volume_close(keep);
    return read_history(&discovery, status, error);
}
