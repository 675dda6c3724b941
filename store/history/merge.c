#include "history/merge.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/map.h"
#include "base/numbers.h"
#include "history/lineage.h"

/* One catalog on its way into the result. */
struct source {
    const struct merge *merge;
    const struct catalog *catalog;
    bool is_other_tier;
    bool is_first;
    uint64_t shared;   /* Its versions up to this number have the same in the result. */
    uint64_t *numbers; /* The new number of each of the others. */
};

static uint64_t new_number(const struct source *source, uint64_t number) {
    return number <= source->shared ? number : source->numbers[number - source->shared - 1];
}

/* An archive's copy can serve as nodes. What it recorded of the old nodes then means nothing. */
static bool knows_its_other_tier(const struct source *source) {
    bool stands_for_archive = source->is_other_tier != source->merge->for_archive;
    return source->catalog->is_archive == stands_for_archive || source->merge->other == NULL;
}

static void merge_own_presence(const struct source *source, struct version *version,
                               const struct version *theirs) {
    enum presence a = version->data[OWN_TIER];
    enum presence b = theirs->data[OWN_TIER];
    version->revived |= min_u64(a, b) == DATA_PRUNED && max_u64(a, b) == DATA_WHOLE;
    version->data[OWN_TIER] = max_u64(a, b);
    /* Where the other tier's catalog is at hand, that says what the other tier has. */
    enum presence other = knows_its_other_tier(source) ? theirs->data[OTHER_TIER] : DATA_NONE;
    bool is_outdated =
        source->merge->other != NULL && !source->merge->for_archive && other != DATA_DUE;
    bool is_settled =
        source->merge->for_archive && !source->is_first && version->data[OTHER_TIER] != DATA_NONE;
    version->thinned[OWN_TIER] |= theirs->thinned[OWN_TIER];
    if (is_outdated || is_settled) return;
    version->data[OTHER_TIER] = max_u64(version->data[OTHER_TIER], other);
    version->thinned[OTHER_TIER] |= other == DATA_WHOLE && theirs->thinned[OTHER_TIER];
}

static void merge_other_presence(const struct source *source, struct version *version,
                                 const struct version *theirs, bool is_new) {
    enum presence there = theirs->data[OWN_TIER];
    if (is_new || !source->merge->for_archive)
        version->thinned[OTHER_TIER] = theirs->thinned[OWN_TIER];
    if (source->merge->for_archive) {
        /* A writer that lost the head knows no better than the archive what the nodes have. */
        if (is_new) version->data[OTHER_TIER] = there;
        return;
    }
    version->data[OTHER_TIER] = max_u64(version->data[OTHER_TIER], there);
    /* Whatever nodes had it, they are not these unless one of their catalogs says so. */
    if (is_new) {
        enum presence on_nodes =
            knows_its_other_tier(source) ? theirs->data[OTHER_TIER] : DATA_NONE;
        version->data[OWN_TIER] = on_nodes == DATA_WHOLE ? DATA_MISSING : on_nodes;
        version->thinned[OWN_TIER] = on_nodes == DATA_WHOLE && theirs->thinned[OTHER_TIER];
    }
}

static void merge_note(struct catalog *merged, const struct source *source, struct version *version,
                       const struct version *theirs) {
    const char *ours = version->note;
    if (source->merge->keep_both && ours != NULL && theirs->note != NULL) {
        if (strstr(ours, theirs->note) != NULL) return;
        size_t size = min_u64(strlen(ours) + 1 + strlen(theirs->note), CAIRN_MAX_TEXT) + 1;
        char *both = arena_new(&merged->arena, char, size);
        if (both != NULL) (void)snprintf(both, size, "%s\n%s", ours, theirs->note);
        catalog_set_note(merged, version->number,
                         strstr(theirs->note, ours) != NULL ? theirs->note : both);
    } else if (theirs->note_edit > version->note_edit) {
        version->note = arena_string(&merged->arena, theirs->note);
        version->note_edit = theirs->note_edit;
    }
}

static void merge_metrics(struct catalog *merged, struct version *version,
                          const struct version *theirs) {
    for (size_t i = 0; theirs->metric_edits != NULL && i < theirs->metric_count; i++) {
        if (theirs->metric_edits[i] > 0 && !merged->arena.failed)
            version_merge_metric(&merged->arena, version, theirs->metrics[i],
                                 theirs->metric_edits[i]);
    }
}

/* A page has a random id, and a catalog gets it only together with the pages before it. */
static size_t count_shared_pages(const struct catalog *a, const struct catalog *b) {
    size_t count = min_u64(a->page_count, b->page_count);
    while (count > 0 && a->pages[count - 1].id != b->pages[count - 1].id) count--;
    return count;
}

/* NULL unless `catalog` has the version under the same number. */
static const struct version *find_in_place(const struct page_cache *pages,
                                           const struct catalog *catalog,
                                           const struct version *theirs) {
    const struct version *version = page_cache_version(pages, catalog, theirs->number);
    return version != NULL && version->id == theirs->id ? version : NULL;
}

static cairn_status fetch_range(const struct page_source *source, const struct catalog *catalog,
                                size_t first, size_t end, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t i = first; i < min_u64(end, catalog->page_count) && status == CAIRN_OK; i++)
        status = page_require(source, catalog, i, error);
    return status;
}

/* A catalog that is merely behind needs no more of the winner's pages than it has versions in. */
static cairn_status fetch_for(const struct page_source *source, const struct catalog *winner,
                              const struct catalog *loser, cairn_error *error) {
    size_t shared = count_shared_pages(winner, loser);
    size_t reached = (catalog_last_number(loser) + PAGE_VERSIONS - 1) / PAGE_VERSIONS;
    if (winner->page_count == shared && loser->page_count == shared) return CAIRN_OK;
    cairn_status status = fetch_range(source, loser, shared, SIZE_MAX, error);
    if (status == CAIRN_OK) status = fetch_range(source, winner, shared, reached, error);
    for (uint64_t number = shared * PAGE_VERSIONS + 1;
         number <= catalog_last_number(loser) && status == CAIRN_OK; number++) {
        const struct version *theirs = page_cache_version(source->cache, loser, number);
        if (theirs != NULL && find_in_place(source->cache, winner, theirs) == NULL)
            return fetch_range(source, winner, reached, SIZE_MAX, error);
    }
    return status;
}

cairn_status merge_fetch_pages(const struct merge *merge, const struct page_source *source,
                               cairn_error *error) {
    cairn_status status =
        merge->other != NULL ? fetch_for(source, merge->winner, merge->other, error) : CAIRN_OK;
    for (size_t i = 0; i < merge->own_count && status == CAIRN_OK; i++)
        status = fetch_for(source, merge->winner, merge->own[i], error);
    return status;
}

/* NULL if `merged` lacks the version. Catalogs mostly agree on their numbers, so the map from ids
 * to numbers is filled only once they do not, and then only as far as it has not been. */
struct known_ids {
    struct map numbers;
    uint64_t last;
};
static const struct version *find_version(struct catalog *merged, const struct source *source,
                                          struct known_ids *known, const struct version *theirs) {
    const struct page_cache *pages = source->merge->pages;
    const struct version *version = find_in_place(pages, merged, theirs);
    if (version != NULL) return version;
    while (known->last < catalog_last_number(merged) && !merged->arena.failed) {
        version = page_cache_version(pages, merged, ++known->last);
        if (version != NULL &&
            !map_put(&known->numbers, &version->id, sizeof version->id, known->last))
            merged->arena.failed = true;
    }
    size_t number = map_get(&known->numbers, &theirs->id, sizeof theirs->id);
    return number != MAP_ABSENT ? page_cache_version(pages, merged, number) : NULL;
}

static struct version *add_version(struct catalog *merged, const struct source *source,
                                   const struct version *theirs) {
    struct version added = *theirs;
    added.parent = new_number(source, theirs->parent);
    added.data[OWN_TIER] = added.data[OTHER_TIER] = DATA_NONE;
    added.thinned[OWN_TIER] = added.thinned[OTHER_TIER] = false;
    return source->is_first ? catalog_insert(merged, &added)
                            : catalog_version(merged, catalog_append(merged, &added));
}

/* For a version in a page that both have. Their record says all that the page does. */
static struct version *recall_shared(struct catalog *merged, const struct version *theirs) {
    struct version *resident = catalog_version(merged, theirs->number);
    struct version recalled = *theirs;
    version_forget_data(&recalled);
    return resident != NULL ? resident : catalog_insert(merged, &recalled);
}

static void merge_version(struct catalog *merged, const struct source *source,
                          struct version *version, const struct version *theirs, bool is_new) {
    if (merged->arena.failed) return;
    merge_note(merged, source, version, theirs);
    merge_metrics(merged, version, theirs);
    version->dropped |= theirs->dropped;
    if (version->page == 0) version->page = theirs->page;
    if (source->is_other_tier) {
        merge_other_presence(source, version, theirs, is_new);
    } else {
        merge_own_presence(source, version, theirs);
    }
}

static void merge_shared_versions(struct catalog *merged, const struct source *source) {
    const struct catalog *catalog = source->catalog;
    for (size_t i = 0; i < catalog->version_count && !merged->arena.failed; i++) {
        const struct version *theirs = &catalog->versions[i];
        if (theirs->number > source->shared) break;
        struct version *version =
            source->is_first ? add_version(merged, source, theirs) : recall_shared(merged, theirs);
        merge_version(merged, source, version, theirs, source->is_first);
    }
    if (source->is_first || source->is_other_tier || source->merge->for_archive) return;
    /* What these nodes have left to a page, they have pruned. */
    static const struct version pruned = {.data[OWN_TIER] = DATA_PRUNED};
    for (size_t i = 0; i < merged->version_count; i++) {
        struct version *version = &merged->versions[i];
        if (version->number <= source->shared && catalog_version(catalog, version->number) == NULL)
            merge_own_presence(source, version, &pruned);
    }
}

static void merge_other_versions(struct catalog *merged, const struct source *source) {
    struct known_ids known = {.last = source->shared};
    for (uint64_t number = source->shared + 1;
         number <= catalog_last_number(source->catalog) && !merged->arena.failed; number++) {
        const struct version *theirs =
            page_cache_version(source->merge->pages, source->catalog, number);
        /* Its children become those of its parent. */
        source->numbers[number - source->shared - 1] = new_number(source, number - 1);
        if (theirs == NULL) continue;
        const struct version *ours = find_version(merged, source, &known, theirs);
        struct version *version =
            ours != NULL ? catalog_recall(merged, ours) : add_version(merged, source, theirs);
        if (version == NULL) break;
        source->numbers[number - source->shared - 1] = version->number;
        merge_version(merged, source, version, theirs, ours == NULL);
    }
    map_free(&known.numbers);
}

static void merge_tag(struct catalog *merged, const struct source *source,
                      const struct tag *theirs) {
    uint64_t number = new_number(source, theirs->version);
    struct tag *tag = catalog_tag_entry(merged, theirs->name);
    if (tag == NULL) return;
    if (source->merge->keep_both && tag->version != 0 && number != 0 && tag->version != number) {
        char renamed[CAIRN_MAX_LABEL + 1];
        (void)snprintf(renamed, sizeof renamed, "%.230s-%" PRIu64, theirs->name, number);
        tag->edit = ++merged->last_edit;
        catalog_set_tag(merged, renamed, number);
    } else if (theirs->edit > tag->edit) {
        tag->version = number;
        tag->edit = theirs->edit;
    }
}

static void merge_settings(struct catalog *merged, const struct source *source) {
    const struct catalog *theirs = source->catalog;
    if (theirs->rules_edit > merged->rules_edit) {
        merged->rules = arena_string(&merged->arena, theirs->rules);
        merged->rules_edit = theirs->rules_edit;
    }
    for (int from = 0; from < (knows_its_other_tier(source) ? TIERS : 1); from++) {
        int to = source->is_other_tier ? OTHER_TIER - from : from;
        if (theirs->retention_edit[from] <= merged->retention_edit[to]) continue;
        merged->retention[to] = retention_copy(&merged->arena, theirs->retention[from]);
        merged->retention_edit[to] = theirs->retention_edit[from];
    }
}

static void merge_source(struct catalog *merged, const struct merge *merge,
                         const struct catalog *catalog) {
    struct source source = {merge, catalog, .is_other_tier = catalog == merge->other,
                            .is_first = catalog == merge->winner};
    uint64_t last = catalog_last_number(catalog);
    source.shared =
        source.is_first ? last : count_shared_pages(merge->winner, catalog) * PAGE_VERSIONS;
    source.numbers = calloc(last - source.shared + 1, sizeof(uint64_t));
    merged->arena.failed |= source.numbers == NULL;
    merge_shared_versions(merged, &source);
    if (source.numbers != NULL) merge_other_versions(merged, &source);
    for (size_t i = 0; i < catalog->tag_count && !merged->arena.failed; i++) {
        merge_tag(merged, &source, &catalog->tags[i]);
    }
    merge_settings(merged, &source);
    /* The winner gives the head, unless it has no version at all. */
    if (!merged->arena.failed && merged->head == 0)
        merged->head = new_number(&source, catalog->head);
    free(source.numbers);
}

static void merge_tier_fields(struct catalog *merged, const struct merge *merge) {
    const struct catalog *first = merge->own[0];
    merged->run = first->run;
    merged->generation = first->generation;
    merged->is_archive = first->is_archive;
    merged->reclaim = first->reclaim;
    merged->directory_count = first->directory_count;
    merged->directories =
        arena_copy(&merged->arena, first->directories, first->directory_count * sizeof(uint64_t));
    merged->domains = first->domains;
    merged->upload_count = first->upload_count;
    merged->uploads =
        arena_copy(&merged->arena, first->uploads, first->upload_count * sizeof *first->uploads);
    for (size_t i = 0; i < merge->own_count; i++) {
        const struct catalog *own = merge->own[i];
        lineage_join(merged, own);
        merged->has_archive |= own->has_archive;
        merged->unsettled |= own->unsettled || i > 0;
        merged->epoch = max_u64(merged->epoch, own->epoch);
        merged->last_edit = max_u64(merged->last_edit, own->last_edit);
    }
}

void catalog_merge(struct catalog *merged, const struct merge *merge) {
    const struct catalog *winner = merge->winner;
    merged->store = winner->store;
    merged->saved_on = arena_string(&merged->arena, winner->saved_on);
    merged->terms =
        arena_copy(&merged->arena, winner->terms, winner->term_count * sizeof *winner->terms);
    merged->term_count = merged->terms != NULL ? winner->term_count : 0;
    merged->forgotten_terms = winner->forgotten_terms;
    merged->pages =
        arena_copy(&merged->arena, winner->pages, winner->page_count * sizeof *winner->pages);
    merged->page_count = merged->pages != NULL ? winner->page_count : 0;
    if (merge->own_count > 0) merge_tier_fields(merged, merge);
    if (merge->other != NULL) {
        merged->is_archive = merge->for_archive;
        merged->last_edit = max_u64(merged->last_edit, merge->other->last_edit);
    }
    if (!merged->is_archive) merged->upload_count = 0;

    merge_source(merged, merge, merge->winner);
    if (merge->other != NULL && merge->other != merge->winner)
        merge_source(merged, merge, merge->other);
    for (size_t i = 0; i < merge->own_count; i++) {
        if (merge->own[i] != merge->winner) merge_source(merged, merge, merge->own[i]);
    }
}
