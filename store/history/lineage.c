#include "history/lineage.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/map.h"
#include "base/numbers.h"

bool lineage_includes(const struct catalog *catalog, uint64_t id) {
    for (size_t i = catalog->ancestor_count; i > 0; i--) {
        if (catalog->ancestors[i - 1] == id) return true;
    }
    return catalog->id == id;
}

static bool is_newer(const struct catalog *a, const struct catalog *b) {
    return a->generation != b->generation ? a->generation > b->generation : a->id > b->id;
}

/* The first confirmed candidate that `catalog` does not include, or `count`. */
static size_t find_rival(const struct catalog *catalog, const struct candidate *candidates,
                         size_t count) {
    size_t i = 0;
    while (i < count &&
           (!candidates[i].confirmed || lineage_includes(catalog, candidates[i].catalog.id))) {
        i++;
    }
    return i;
}

struct choice lineage_choose(const struct candidate *candidates, size_t count) {
    size_t newest = 0;
    size_t best = count;
    for (size_t i = 0; i < count; i++) {
        const struct catalog *catalog = &candidates[i].catalog;
        if (is_newer(catalog, &candidates[newest].catalog)) newest = i;
        if (find_rival(catalog, candidates, count) < count) continue;
        if (best == count || is_newer(catalog, &candidates[best].catalog)) best = i;
    }
    for (size_t i = 0; i < count; i++) {
        const struct catalog *catalog = &candidates[i].catalog;
        if (catalog->generation > 0 &&
            !hash_equal(catalog->store, candidates[newest].catalog.store)) {
            return (struct choice){CHOICE_FOREIGN, newest, i};
        }
    }
    if (best < count) return (struct choice){CHOICE_MADE, best, best};
    size_t rival = find_rival(&candidates[newest].catalog, candidates, count);
    return (struct choice){CHOICE_DIVERGED, newest, rival};
}

/* A tag keeps its version's data, even if only the other side still has that. Where both sides use
 * one tag for different versions, the other's gets its version's number appended. */
static void graft_tag(struct catalog *catalog, const char *name, uint64_t number) {
    char renamed[CAIRN_MAX_LABEL + 1];
    (void)snprintf(renamed, sizeof renamed, "%.230s-%" PRIu64, name, number);
    const struct tag *own = catalog_tag(catalog, name);
    catalog_set_tag(catalog, own == NULL || own->version == number ? name : renamed, number);
    catalog->versions[number - 1].has_data = true;
}

static void graft_versions(struct catalog *catalog, const struct catalog *other) {
    struct arena *arena = &catalog->arena;
    uint64_t *numbers = arena_new(arena, uint64_t, other->version_count + 1);
    struct map known = {0};
    for (size_t i = 0; i < catalog->version_count && !arena->failed; i++) {
        const uint64_t *id = &catalog->versions[i].id;
        if (!map_put(&known, id, sizeof *id, i + 1)) arena->failed = true;
    }
    for (size_t i = 0; i < other->version_count && !arena->failed; i++) {
        struct version version = other->versions[i];
        size_t number = map_get(&known, &version.id, sizeof version.id);
        version.parent = numbers[version.parent];
        numbers[i + 1] = number != MAP_ABSENT ? number : catalog_append(catalog, &version);
    }
    for (size_t i = 0; i < other->tag_count && !arena->failed; i++) {
        graft_tag(catalog, other->tags[i].name, numbers[other->tags[i].version]);
    }
    if (catalog->head == 0 && !arena->failed) catalog_move_head(catalog, numbers[other->head]);
    map_free(&known);
}

void lineage_merge(struct catalog *catalog, const struct catalog *other) {
    uint64_t *ancestors = arena_extend(&catalog->arena, catalog->ancestors, catalog->ancestor_count,
                                       other->ancestor_count + 1, sizeof *ancestors);
    if (ancestors == NULL) return;
    catalog->ancestors = ancestors;
    for (size_t i = 0; i <= other->ancestor_count; i++) {
        uint64_t id = i < other->ancestor_count ? other->ancestors[i] : other->id;
        if (!lineage_includes(catalog, id)) ancestors[catalog->ancestor_count++] = id;
    }
    catalog->generation = max_u64(catalog->generation, other->generation + 1);
    graft_versions(catalog, other);
}

size_t lineage_common(const struct catalog *a, const struct catalog *b) {
    size_t limit = min_u64(a->version_count, b->version_count);
    size_t count = 0;
    while (count < limit && a->versions[count].id == b->versions[count].id) count++;
    return count;
}

bool lineage_is_behind(const struct catalog *catalog, const struct catalog *archive) {
    if (!hash_equal(catalog->store, archive->store)) return false;
    if (archive->head <= lineage_common(catalog, archive)) return false;
    const struct version *own = catalog_version(catalog, catalog->version_count);
    return own == NULL || own->time < archive->versions[archive->version_count - 1].time;
}

void lineage_follow(struct catalog *catalog, const struct catalog *archive) {
    size_t common = lineage_common(catalog, archive);
    size_t shift = archive->version_count - common;
    const struct version *own = catalog->versions;
    size_t own_count = catalog->version_count;
    catalog->version_count = common;
    catalog->spare_versions = 0; /* So that appending leaves `own` as it is. */
    for (size_t i = common; i < archive->version_count; i++) {
        struct version version = archive->versions[i];
        version.has_data = false;
        (void)catalog_append(catalog, &version);
    }
    for (size_t i = common; i < own_count; i++) {
        struct version version = own[i];
        if (version.parent > common) version.parent += shift;
        (void)catalog_append(catalog, &version);
    }
    for (size_t i = 0; i < catalog->tag_count; i++) {
        if (catalog->tags[i].version > common) catalog->tags[i].version += shift;
    }
    if (catalog->head > common) catalog->head += shift;
    if (catalog->rules == NULL) catalog->rules = arena_string(&catalog->arena, archive->rules);
}
