#include <stdlib.h>

#include "format/sealed_reader.h"
#include "sites/inventory_gather.h"

/* A few repeats may be copies that differ. Many are hosts that mount one file system, which should
 * not each list it, and tell all ranks. */
enum { MOST_LISTING = 3 };

/* The catalog files of one site that this rank leads. */
struct found {
    struct buffer twins[TWINS];
};

struct surveying {
    cairn_store *store;
    struct survey *survey;
    bool for_repair;
    bool needs_repair;   /* It failed in a way that a repair can settle. */
    uint64_t keep;       /* The identity of the directory to keep, or 0. */
    struct found *found; /* By site. */
};

void survey_clear(struct survey *survey) {
    for (size_t i = 0; i < survey->candidate_count; i++) {
        catalog_clear(&survey->candidates[i].catalog);
    }
    arena_free(&survey->arena);
    *survey = (struct survey){0};
}

static bool has_sound_catalog(const struct site *site) {
    return site->catalogs[TWIN_A] != 0 || site->catalogs[TWIN_B] != 0;
}

static cairn_status read_catalogs(struct site *site, struct found *found, cairn_error *error) {
    for (uint32_t twin = TWINS; twin-- > 0;) {
        struct file_label label = {.file = {.slot = twin, .kind = FILE_CATALOG}};
        struct buffer *bytes = &found->twins[twin];
        cairn_status status = document_read(site->path, &label, bytes, error);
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
    struct listing listing = {0};
    cairn_status status = directory_list(site->path, &listing, error);
    if (status == CAIRN_OK) status = directory_check_use(site->path, &listing, error);
    size_t count = buffer_count(&listing.files, struct file_id);
    for (size_t i = 0; i < count && status == CAIRN_OK && site->data_of.low == 0; i++) {
        struct file_id id = buffer_items(&listing.files, struct file_id)[i];
        if (id.kind == FILE_CATALOG) continue;
        site->has_data = true;
        struct sealed_file file;
        status = sealed_open(&file, path_of(site->path, id).text, (struct file_label){.file = id},
                             error);
        if (status == CAIRN_OK) site->data_of = file.seal.label.store;
        if (status == CAIRN_DAMAGED || status == CAIRN_NOT_FOUND) status = CAIRN_OK;
        sealed_close(&file);
    }
    listing_free(&listing);
    return status;
}

static cairn_status examine_site(struct surveying *s, size_t index, cairn_error *error) {
    struct site *site = &s->survey->sites[index];
    site->path = site_path_here(s->store, index);
    uint64_t identity = 0;
    cairn_status status =
        s->keep != 0 ? directory_identify(site->path, &identity, error) : CAIRN_OK;
    site->kept = s->keep != 0 && identity == s->keep;
    if (status == CAIRN_OK) status = read_catalogs(site, &s->found[index], error);
    if (status != CAIRN_OK || has_sound_catalog(site)) return status;
    status = look_for_data(site, error);
    /* A writer may have created the store between the two looks. */
    if (status == CAIRN_OK && site->has_data) status = read_catalogs(site, &s->found[index], error);
    return status;
}

static void put_site(struct buffer *buffer, const struct site *site) {
    put_text(buffer, site->path);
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
    const char *path = get_text(reader, MAX_DIRECTORY_PATH);
    site->path = arena_string(arena, path != NULL ? path : "");
    site->id = get_u64(reader);
    for (size_t twin = 0; twin < TWINS; twin++) {
        site->catalogs[twin] = get_u64(reader);
        site->damaged[twin] = get_bool(reader);
    }
    site->has_data = get_bool(reader);
    site->data_of = get_hash(reader);
    site->kept = get_bool(reader);
}

static cairn_status share_sites(struct surveying *s, cairn_status status, cairn_error *error) {
    struct survey *survey = s->survey;
    struct buffer mine = {0};
    for (size_t i = 0; i < survey->count && status == CAIRN_OK; i++) {
        if (!site_is_mine(s->store, &survey->sites[i])) continue;
        status = examine_site(s, i, error);
        put_site(&mine, &survey->sites[i]);
    }
    struct gathered parts = {0};
    status =
        keep_failure(status, group_gather(s->store->group, status, &mine, TO_ALL, &parts, error));
    if (status == CAIRN_OK) {
        for (size_t i = 0; i < survey->count; i++) {
            get_site(&parts.of[survey->sites[i].leader], &survey->arena, &survey->sites[i]);
        }
        survey->candidates = arena_new(&survey->arena, struct candidate, TWINS * survey->count);
        status = survey->arena.failed ? fail_memory(error) : CAIRN_OK;
        status = group_vote(s->store->group, status, error);
    }
    gathered_free(&parts);
    buffer_free(&mine);
    return status;
}

static struct candidate *find_candidate(const struct survey *survey, uint64_t id) {
    for (size_t i = 0; i < survey->candidate_count; i++) {
        if (survey->candidates[i].catalog.id == id) return &survey->candidates[i];
    }
    return NULL;
}

static cairn_status fetch_candidate(struct surveying *s, size_t site, size_t twin,
                                    cairn_error *error) {
    cairn_store *store = s->store;
    struct candidate *candidate = &s->survey->candidates[s->survey->candidate_count++];
    candidate->site = site;
    if (s->survey->sites[site].catalogs[twin] == store->catalog.id) {
        candidate->catalog = store->catalog;
        candidate->catalog.arena = (struct arena){0}; /* Borrowed. */
        return CAIRN_OK;
    }
    struct buffer *bytes = &s->found[site].twins[twin];
    cairn_status status =
        group_broadcast(store->group, CAIRN_OK, s->survey->sites[site].leader, bytes, error);
    if (status != CAIRN_OK) return status;
    status = catalog_decode(&candidate->catalog, bytes->data, bytes->size, error);
    return group_vote(store->group, status, error);
}

/* Give every rank each distinct catalog that it lacks. Mostly there is one, and all have it. */
static cairn_status fetch_candidates(struct surveying *s, cairn_error *error) {
    for (size_t site = 0; site < s->survey->count; site++) {
        for (size_t twin = 0; twin < TWINS; twin++) {
            uint64_t id = s->survey->sites[site].catalogs[twin];
            if (id == 0) continue;
            if (find_candidate(s->survey, id) == NULL) {
                cairn_status status = fetch_candidate(s, site, twin, error);
                if (status != CAIRN_OK) return status;
            }
            struct candidate *candidate = find_candidate(s->survey, id);
            if (candidate == NULL)
                return fail(error, CAIRN_DAMAGED, "a catalog changed in transit");
            candidate->confirmed |= twin == TWIN_B;
        }
    }
    return CAIRN_OK;
}

static void name_site(const struct surveying *s, size_t index, cairn_error *error) {
    const struct site *site = &s->survey->sites[index];
    error_append(error, "%s", site->path);
    if (s->store->group->size > 1) error_append(error, " on rank %d", site->leader);
}

static cairn_status refuse_pair(const struct surveying *s, cairn_status status, size_t a, size_t b,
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
static const struct candidate *choose_kept(const struct survey *survey) {
    const struct candidate *best = NULL;
    for (size_t i = 0; i < survey->count; i++) {
        const struct site *site = &survey->sites[i];
        if (!site->kept || !has_sound_catalog(site)) continue;
        size_t twin = site->catalogs[TWIN_A] != 0 ? TWIN_A : TWIN_B;
        const struct candidate *other = find_candidate(survey, site->catalogs[twin]);
        if (best == NULL || lineage_includes(&other->catalog, best->catalog.id)) {
            best = other;
        } else if (!lineage_includes(&best->catalog, other->catalog.id)) {
            return NULL;
        }
    }
    return best;
}

static cairn_status choose(struct surveying *s, struct candidate **chosen, cairn_error *error) {
    struct candidate *candidates = s->survey->candidates;
    if (s->survey->candidate_count == 0) return CAIRN_OK;
    struct choice choice = lineage_choose(candidates, s->survey->candidate_count);
    const struct candidate *kept = s->for_repair ? choose_kept(s->survey) : NULL;
    if (choice.verdict == CHOICE_DIVERGED && kept != NULL && kept->catalog.generation > 0) {
        choice = (struct choice){.verdict = CHOICE_MADE, .chosen = (size_t)(kept - candidates)};
    }
    *chosen = &candidates[choice.chosen];
    if (choice.verdict == CHOICE_MADE) return CAIRN_OK;
    return refuse_pair(s, choice.verdict == CHOICE_FOREIGN ? CAIRN_NOT_A_STORE : CAIRN_DIVERGED,
                       (*chosen)->site, candidates[choice.rival].site, error);
}

static bool has_version(const struct catalog *catalog, uint64_t id) {
    for (size_t i = catalog->version_count; i > 0; i--) {
        if (catalog->versions[i - 1].id == id) return true;
    }
    return false;
}

static cairn_status list_unknown_tables(const struct surveying *s, const struct catalog *catalog,
                                        struct buffer *found, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (uint32_t site = 0; site < s->survey->count && status == CAIRN_OK; site++) {
        if (!site_is_mine(s->store, &s->survey->sites[site])) continue;
        struct listing listing = {0};
        status = directory_list(s->survey->sites[site].path, &listing, error);
        for (size_t i = 0; i < buffer_count(&listing.files, struct file_id); i++) {
            struct file_id file = buffer_items(&listing.files, struct file_id)[i];
            if (file.kind != FILE_TABLE || has_version(catalog, file.id)) continue;
            put_copy(found, (struct copy){.file = file, .site = site});
        }
        listing_free(&listing);
    }
    return status;
}

/* A directory that has lost its catalogs may have gone on after the others. Its unknown versions
 * are a killed save's only if a directory with a catalog has them too, and never published them. */
static cairn_status check_unknown_versions(const struct surveying *s, const struct catalog *catalog,
                                           cairn_error *error) {
    const struct site *sites = s->survey->sites;
    struct buffer found = {0};
    struct inventory unknown = {0};
    cairn_status status = list_unknown_tables(s, catalog, &found, error);
    status = share_copies(s->store, status, &found, s->survey->count, &unknown, error);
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
static cairn_status check_orphans(struct surveying *s, const struct candidate *chosen,
                                  cairn_error *error) {
    bool any = false;
    bool has_history = chosen != NULL && chosen->catalog.generation > 0;
    for (size_t i = 0; i < s->survey->count; i++) {
        const struct site *site = &s->survey->sites[i];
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

static void judge_site(const struct surveying *s, size_t index) {
    const struct catalog *catalog = &s->store->catalog;
    struct site *site = &s->survey->sites[index];
    for (uint32_t twin = 0; twin < TWINS; twin++) {
        const struct candidate *held = find_candidate(s->survey, site->catalogs[twin]);
        site->has_catalog |= held != NULL && hash_equal(held->catalog.store, catalog->store);
        site->is_current |= held != NULL && held->catalog.id == catalog->id;
        if (!site->damaged[twin]) continue;
        struct file_id file = {.slot = twin, .kind = FILE_CATALOG};
        store_warn(s->store, "%s on rank %d is damaged; the next change replaces it",
                   path_of(site->path, file).text, site->leader);
    }
    for (size_t i = 0; i < index && site->id != 0 && !site->is_repeat; i++) {
        site->is_repeat = s->survey->sites[i].id == site->id;
        site->original = i;
    }
    if (site->is_repeat)
        site->is_silent = ++s->survey->sites[site->original].repeats > MOST_LISTING;
    if (!site->has_catalog || site->is_repeat) site->id = 0;
}

static void adopt(struct surveying *s, struct candidate *chosen) {
    cairn_store *store = s->store;
    if (chosen == NULL || chosen->catalog.id != store->catalog.id) {
        /* The old catalog may be borrowed as a candidate, which then takes over its memory. */
        struct candidate *old = find_candidate(s->survey, store->catalog.id);
        if (old != NULL) {
            old->catalog.arena = store->catalog.arena;
            store->catalog.arena = (struct arena){0};
        }
        catalog_clear(&store->catalog);
        if (chosen != NULL) {
            store->catalog = chosen->catalog;
            chosen->catalog.arena = (struct arena){0};
        }
    }
    for (size_t i = 0; i < s->survey->count; i++) judge_site(s, i);
}

static cairn_status read_history(struct surveying *s, cairn_status status, cairn_error *error) {
    s->found = calloc(s->survey->count + 1, sizeof *s->found);
    if (status == CAIRN_OK && s->found == NULL) status = fail_memory(error);
    struct candidate *chosen = NULL;
    status = share_sites(s, status, error);
    if (status == CAIRN_OK) status = fetch_candidates(s, error);
    if (status == CAIRN_OK) status = choose(s, &chosen, error);
    if (status == CAIRN_OK) status = check_orphans(s, chosen, error);
    if (status == CAIRN_OK) adopt(s, chosen);
    error_clear(&s->store->refusal);
    if (status == CAIRN_DIVERGED || s->needs_repair) s->store->refusal = *error;
    for (size_t i = 0; s->found != NULL && i < s->survey->count; i++) {
        for (size_t twin = 0; twin < TWINS; twin++) buffer_free(&s->found[i].twins[twin]);
    }
    free(s->found);
    return status;
}

cairn_status survey_read(cairn_store *store, cairn_error *error) {
    struct surveying surveying = {.store = store, .survey = &store->survey};
    cairn_status status = sites_find(store, error);
    return status == CAIRN_OK ? read_history(&surveying, status, error) : status;
}

cairn_status survey_lock(cairn_store *store, bool for_repair, const char *keep,
                         cairn_error *error) {
    struct surveying surveying = {store, &store->survey, .for_repair = for_repair};
    cairn_status status = sites_lock(store, error);
    if (status != CAIRN_OK) return status;
    if (keep != NULL) status = directory_identify(keep, &surveying.keep, error);
    return read_history(&surveying, status, error);
}
