#include "sites/catalog_choice.h"

#include "history/merge.h"
#include "history/terms.h"
#include "sites/pages.h"
#include "sites/refusal.h"

struct choice {
    struct tier *tier;
    struct belief *belief;
    const struct catalog *archive;
    const struct candidate **tips; /* See lineage_tips(). */
    const struct catalog **own;    /* Room for their catalogs. */
    size_t count;
};

static cairn_status check_one_store(const struct choice *choice, cairn_error *error) {
    const struct belief *belief = choice->belief;
    const struct candidate *newest = lineage_newest(belief->candidates, belief->count);
    const struct candidate *foreign = lineage_foreign(belief->candidates, belief->count);
    if (foreign != NULL)
        return refuse_different_stores(choice->tier, newest->site, foreign->site, error);
    if (choice->archive == NULL || newest == NULL || newest->catalog.generation == 0 ||
        hash_equal(choice->archive->store, newest->catalog.store)) {
        return CAIRN_OK;
    }
    error_set(error, CAIRN_NOT_A_STORE, "the archive %s holds another store than ",
              choice->tier->link.address);
    name_site(choice->tier, newest->site, error);
    error_append(error, "; give each run an archive of its own");
    return CAIRN_NOT_A_STORE;
}

static bool is_eligible(const struct choice *choice, const struct catalog *catalog) {
    return choice->archive == NULL || !choice->tier->link.is_obeyed ||
           catalog_follows(catalog, choice->archive);
}

/* The one tip that descends from the newest catalog of every site that a repair keeps, or NULL. */
static const struct catalog *find_kept(const struct choice *choice) {
    const struct catalog *found = NULL;
    for (size_t t = 0; t < choice->count; t++) {
        const struct catalog *tip = &choice->tips[t]->catalog;
        size_t included = 0;
        size_t kept = 0;
        for (size_t i = 0; i < choice->tier->site_count; i++) {
            const struct site *site = &choice->tier->sites[i];
            const struct candidate *held = NULL;
            for (size_t slot = 0; site->kept && held == NULL && slot < CATALOG_SLOTS; slot++) {
                held = belief_find(choice->belief, site->slots[slot].commit);
            }
            kept += held != NULL;
            included += held != NULL && lineage_includes(tip, &held->catalog);
        }
        if (kept == 0 || included < kept) continue;
        if (found != NULL) return NULL;
        found = tip;
    }
    return found;
}

static const struct catalog *find_highest_ranked(const struct choice *choice) {
    const struct catalog *best = NULL;
    for (size_t t = 0; t < choice->count; t++) {
        const struct catalog *tip = &choice->tips[t]->catalog;
        if (is_eligible(choice, tip) && (best == NULL || catalog_outranks(tip, best))) best = tip;
    }
    return best != NULL ? best : choice->archive;
}

static bool has_had_archive(const struct choice *choice) {
    bool has = choice->archive != NULL;
    for (size_t t = 0; t < choice->count; t++) has |= choice->tips[t]->catalog.has_archive;
    return has;
}

/* Whether all tips but one are so old that this one may well descend from them. Merging them loses
 * nothing if it does not. */
static bool are_others_forgotten(const struct choice *choice) {
    for (size_t t = 0; t < choice->count; t++) {
        size_t forgotten = 0;
        for (size_t i = 0; i < choice->count; i++)
            forgotten +=
                lineage_may_have_forgotten(&choice->tips[t]->catalog, &choice->tips[i]->catalog);
        if (forgotten + 1 == choice->count) return true;
    }
    return false;
}

/* Old nodes are routine. A head that the winner has never heard of is worth a word. */
static void warn_of_branches(const struct choice *choice, const struct catalog *winner) {
    for (size_t t = 0; t < choice->count; t++) {
        const struct catalog *tip = &choice->tips[t]->catalog;
        const struct version *head = catalog_head(tip);
        if (head == NULL || catalog_follows(winner, tip)) continue;
        if (!is_eligible(choice, tip) && catalog_find(winner, head->id) != NULL) continue;
        cairn_error site = {0};
        name_site(choice->tier, choice->tips[t]->site, &site);
        handle_warn(choice->tier->handle,
                    "%s went on to iteration %ju, but %s; its versions are kept as a branch",
                    site.message, (uintmax_t)head->iteration,
                    winner == choice->archive ? "the archive's history went another way"
                                              : "another directory went another way");
    }
}

static cairn_status merge_tips(const struct choice *choice, const struct catalog *winner,
                               bool keep_both, cairn_error *error) {
    const struct catalog **own = choice->own;
    for (size_t t = 0; t < choice->count; t++) {
        own[t] = &choice->tips[t]->catalog;
        if (own[t] != winner) continue;
        own[t] = own[0];
        own[0] = winner;
    }
    struct catalog *merged = &choice->belief->merged;
    struct page_source pages = tier_pages(choice->tier);
    struct merge merge = {own,    choice->count,          choice->archive,
                          winner, .keep_both = keep_both, .pages = pages.cache};
    cairn_status status = merge_fetch_pages(&merge, &pages, error);
    if (status != CAIRN_OK) return status;
    catalog_merge(merged, &merge);
    merged->has_archive |= choice->archive != NULL && choice->tier->link.is_written;
    merged->reads_archive = choice->tier->link.address != NULL;
    choice->belief->base = own[0];
    return merged->arena.failed ? fail_memory(error) : CAIRN_OK;
}

static cairn_status choose_among_tips(struct choice *choice, bool for_repair, cairn_error *error) {
    const struct catalog *archive = choice->archive;
    /* All that can be of another store here is the empty catalog of an interrupted creation. */
    if (archive != NULL && choice->count == 1 &&
        !hash_equal(archive->store, choice->tips[0]->catalog.store)) {
        choice->count = 0;
    }
    if (archive == NULL && choice->count <= 1) {
        choice->belief->base = choice->count == 1 ? &choice->tips[0]->catalog : NULL;
        return CAIRN_OK;
    }
    const struct catalog *kept = for_repair ? find_kept(choice) : NULL;
    if (kept != NULL && is_eligible(choice, kept))
        return merge_tips(choice, kept, choice->count > 1, error);
    if (has_had_archive(choice) || are_others_forgotten(choice)) {
        const struct catalog *winner = find_highest_ranked(choice);
        warn_of_branches(choice, winner);
        return merge_tips(choice, winner, false, error);
    }
    cairn_status status =
        refuse_fork(choice->tier, choice->belief, choice->tips, choice->count, error);
    if (for_repair) error_append(error, " (this repair names no directory with one of them)");
    return status;
}

static bool may_fetch_pages(const struct choice *choice) {
    bool has_pages = choice->archive != NULL && choice->archive->page_count > 0;
    bool has_versions = false;
    for (size_t i = 0; i < choice->belief->count; i++) {
        has_pages |= choice->belief->candidates[i].catalog.page_count > 0;
        has_versions |= choice->belief->candidates[i].catalog.version_count > 0;
    }
    return has_pages && has_versions;
}

cairn_status catalog_choose(struct tier *tier, struct belief *belief, bool for_repair,
                            cairn_error *error) {
    for (size_t i = 0; i < belief->count; i++) {
        belief->candidates[i].catalog.reads_archive = tier->link.address != NULL;
    }
    struct choice choice = {tier,
                            belief,
                            tier->link.catalog,
                            calloc(belief->count + 1, sizeof(struct candidate *)),
                            calloc(belief->count + 1, sizeof(struct catalog *)),
                            0};
    cairn_status status = choice.tips != NULL && choice.own != NULL ? CAIRN_OK : fail_memory(error);
    if (may_fetch_pages(&choice)) status = group_vote(tier_group(tier), status, error);
    if (status == CAIRN_OK) status = check_one_store(&choice, error);
    if (status == CAIRN_OK) {
        choice.count = lineage_tips(belief->candidates, belief->count, choice.tips);
        status = choose_among_tips(&choice, for_repair, error);
    }
    free(choice.own);
    free(choice.tips);
    return status;
}
