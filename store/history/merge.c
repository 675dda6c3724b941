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
    uint64_t *numbers; /* The new number of each of its versions. */
};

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

/* Returns the version's number in `merged`, or 0. Catalogs mostly agree on their numbers, so the
 * map is filled only once they do not. */
static uint64_t find_version(struct catalog *merged, struct map *numbers,
                             const struct version *theirs) {
    const struct version *same_place = catalog_version(merged, theirs->number);
    if (same_place != NULL && same_place->id == theirs->id) return theirs->number;
    for (size_t i = numbers->count; i < merged->version_count && !merged->arena.failed; i++) {
        merged->arena.failed = !map_put(numbers, &merged->versions[i].id, sizeof(uint64_t), i + 1);
    }
    size_t number = map_get(numbers, &theirs->id, sizeof theirs->id);
    return number != MAP_ABSENT ? number : 0;
}

static void merge_versions(struct catalog *merged, const struct source *source) {
    struct map known = {0};
    for (size_t i = 0; i < source->catalog->version_count && !merged->arena.failed; i++) {
        const struct version *theirs = &source->catalog->versions[i];
        uint64_t number = source->is_first ? 0 : find_version(merged, &known, theirs);
        bool is_new = number == 0;
        if (is_new) {
            struct version added = *theirs;
            added.parent = source->numbers[theirs->parent];
            added.data[OWN_TIER] = added.data[OTHER_TIER] = DATA_NONE;
            added.thinned[OWN_TIER] = added.thinned[OTHER_TIER] = false;
            number = catalog_append(merged, &added);
        }
        if (merged->arena.failed) break;
        source->numbers[i + 1] = number;
        struct version *version = catalog_version(merged, number);
        merge_note(merged, source, version, theirs);
        merge_metrics(merged, version, theirs);
        version->dropped |= theirs->dropped;
        if (source->is_other_tier) {
            merge_other_presence(source, version, theirs, is_new);
        } else {
            merge_own_presence(source, version, theirs);
        }
    }
    map_free(&known);
}

static void merge_tag(struct catalog *merged, const struct source *source,
                      const struct tag *theirs) {
    uint64_t number = source->numbers[theirs->version];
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
                            .is_first = catalog == merge->winner,
                            .numbers = calloc(catalog->version_count + 1, sizeof(uint64_t))};
    merged->arena.failed |= source.numbers == NULL;
    merge_versions(merged, &source);
    for (size_t i = 0; i < catalog->tag_count && !merged->arena.failed; i++) {
        merge_tag(merged, &source, &catalog->tags[i]);
    }
    merge_settings(merged, &source);
    /* The winner gives the head, unless it has no version at all. */
    if (!merged->arena.failed && merged->head == 0) merged->head = source.numbers[catalog->head];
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
