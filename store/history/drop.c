#include "history/drop.h"

#include "history/partial.h"

static bool is_tagged(const struct catalog *catalog, const struct version *version) {
    for (size_t i = 0; i < catalog->tag_count; i++) {
        if (catalog->tags[i].version == version->number) return true;
    }
    return false;
}

static bool is_last_to_resume_from(const struct catalog *catalog, const struct version *version) {
    if (catalog_full_here(catalog, catalog_head(catalog)) == version)
        return catalog_full_here(catalog, catalog_parent(catalog, version)) == NULL;
    if (catalog_newest_whole(catalog) != version) return false;
    const struct version *older = catalog_parent(catalog, version);
    while (older != NULL && !version_is_whole(older)) older = catalog_parent(catalog, older);
    return older == NULL;
}

const char *drop_obstacle(const struct catalog *catalog, const struct version *version) {
    if (version->number == catalog->head) return "it is the head; roll back first";
    if (is_tagged(catalog, version)) return "it is tagged; remove the tag first";
    if (is_last_to_resume_from(catalog, version))
        return "it is the only version on the head's line that a job could resume from here";
    return NULL;
}

/* By catalog_place(): whether the version, or one that descends from it, has not been dropped. */
static const bool *find_living(const struct catalog *catalog, struct arena *arena) {
    bool *lives = arena_new(arena, bool, catalog->version_count);
    for (size_t i = catalog->version_count; lives != NULL && i-- > 0;) {
        const struct version *parent = catalog_parent(catalog, &catalog->versions[i]);
        lives[i] |= !catalog->versions[i].dropped;
        if (parent != NULL) lives[catalog_place(catalog, parent)] |= lives[i];
    }
    return lives;
}

static bool leads_elsewhere(const struct catalog *catalog, const bool *branch, const bool *lives,
                            const struct version *parent) {
    for (size_t i = catalog_place(catalog, parent) + 1; i < catalog->version_count; i++) {
        const struct version *child = &catalog->versions[i];
        if (catalog_parent(catalog, child) == parent && child->detached == parent->detached &&
            !branch[i] && lives[i])
            return true;
    }
    return false;
}

bool *drop_find_branch(const struct catalog *catalog, const struct line *line,
                       const struct version *version, struct arena *arena) {
    bool *branch = arena_new(arena, bool, catalog->version_count);
    const bool *lives = find_living(catalog, arena);
    if (arena->failed) return NULL;
    branch[catalog_place(catalog, version)] = true;
    for (size_t i = catalog_place(catalog, version) + 1; i < catalog->version_count; i++) {
        const struct version *parent = catalog_parent(catalog, &catalog->versions[i]);
        branch[i] = parent != NULL && branch[catalog_place(catalog, parent)] &&
                    catalog->versions[i].detached == version->detached;
    }
    for (const struct version *v = catalog_parent(catalog, version);
         v != NULL && !line_has(line, v->number) && v->detached == version->detached &&
         !leads_elsewhere(catalog, branch, lives, v);
         v = catalog_parent(catalog, v)) {
        branch[catalog_place(catalog, v)] = true;
    }
    return branch;
}

void drop_apply(struct catalog *catalog) {
    for (size_t i = 0; i < catalog->version_count; i++) {
        struct version *version = &catalog->versions[i];
        bool is_due = version->data[OTHER_TIER] == DATA_DUE;
        if (!version->dropped || !(version_is_kept(version) || is_due) ||
            drop_obstacle(catalog, version) != NULL)
            continue;
        if (version_is_kept(version)) version->data[OWN_TIER] = DATA_PRUNED;
        if (is_due) version->data[OTHER_TIER] = DATA_NONE;
    }
}
