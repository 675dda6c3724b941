#include "history/catalog.h"

#include <inttypes.h>
#include <stdio.h>

struct version_text version_text(const struct version *version) {
    struct version_text out;
    (void)snprintf(out.text, sizeof out.text, "iteration %" PRIu64 " (@%" PRIu64 ")",
                   version->iteration, version->number);
    return out;
}

struct id_text id_text(uint64_t id) {
    struct id_text out;
    (void)snprintf(out.text, sizeof out.text, "%0*" PRIx64, ID_DIGITS, id);
    return out;
}

struct version *catalog_find(const struct catalog *catalog, uint64_t id) {
    for (size_t i = catalog->version_count; i > 0; i--) {
        if (catalog->versions[i - 1].id == id) return &catalog->versions[i - 1];
    }
    return NULL;
}

const cairn_metric *version_metric(const struct version *version, const char *name) {
    for (size_t i = 0; i < version->metric_count; i++) {
        if (strcmp(version->metrics[i].name, name) == 0) return &version->metrics[i];
    }
    return NULL;
}

struct tag *catalog_tag(const struct catalog *catalog, const char *name) {
    for (size_t i = 0; i < catalog->tag_count; i++) {
        if (strcmp(catalog->tags[i].name, name) == 0) return &catalog->tags[i];
    }
    return NULL;
}

bool catalog_lists(const struct catalog *catalog, uint64_t directory) {
    for (size_t i = 0; i < catalog->directory_count; i++) {
        if (catalog->directories[i] == directory) return true;
    }
    return false;
}

bool *catalog_line(const struct catalog *catalog, struct arena *arena) {
    bool *line = arena_new(arena, bool, catalog->version_count + 1);
    if (line == NULL) return NULL;
    for (const struct version *v = catalog_head(catalog); v != NULL;
         v = catalog_parent(catalog, v)) {
        line[v->number] = true;
    }
    return line;
}

void version_copy_annotations(struct arena *arena, struct version *version) {
    version->note = arena_string(arena, version->note);
    version->metrics =
        arena_copy(arena, version->metrics, version->metric_count * sizeof *version->metrics);
    if (version->metrics == NULL) version->metric_count = 0;
    for (size_t i = 0; i < version->metric_count; i++) {
        version->metrics[i].name = arena_string(arena, version->metrics[i].name);
    }
}

void catalog_derive(struct catalog *next, const struct catalog *current, uint64_t id) {
    *next = *current;
    next->arena = (struct arena){0};
    next->id = id;
    next->generation++;
    next->spare_versions = 0;
    struct arena *arena = &next->arena;
    next->rules = arena_string(arena, current->rules);
    catalog_set_retention(next, &current->retention);
    next->ancestors =
        arena_extend(arena, current->ancestors, current->ancestor_count, 1, sizeof(uint64_t));
    next->directories =
        arena_copy(arena, current->directories, current->directory_count * sizeof(uint64_t));
    next->versions =
        arena_copy(arena, current->versions, current->version_count * sizeof(struct version));
    next->tags = arena_copy(arena, current->tags, current->tag_count * sizeof(struct tag));
    if (arena->failed) return;

    next->ancestors[next->ancestor_count++] = current->id;
    for (size_t i = 0; i < next->version_count; i++)
        version_copy_annotations(arena, &next->versions[i]);
    for (size_t i = 0; i < next->tag_count; i++) {
        next->tags[i].name = arena_string(arena, next->tags[i].name);
    }
}

uint64_t catalog_append(struct catalog *catalog, const struct version *version) {
    size_t count = catalog->version_count;
    if (catalog->spare_versions == 0) {
        size_t spare = count / 8 + 1;
        struct version *versions =
            arena_extend(&catalog->arena, catalog->versions, count, spare, sizeof *versions);
        if (versions == NULL) return 0;
        catalog->versions = versions;
        catalog->spare_versions = spare;
    }
    catalog->spare_versions--;
    catalog->versions[count] = *version;
    catalog->versions[count].number = ++catalog->version_count;
    version_copy_annotations(&catalog->arena, &catalog->versions[count]);
    return catalog->version_count;
}

void catalog_move_head(struct catalog *catalog, uint64_t number) {
    catalog->head = number;
    catalog->head_move = catalog->id;
}

void catalog_set_tag(struct catalog *catalog, const char *name, uint64_t number) {
    struct tag *tag = catalog_tag(catalog, name);
    if (tag != NULL) {
        tag->version = number;
        return;
    }
    struct tag *tags =
        arena_extend(&catalog->arena, catalog->tags, catalog->tag_count, 1, sizeof *tags);
    name = arena_string(&catalog->arena, name);
    if (tags == NULL || name == NULL) return;
    tags[catalog->tag_count++] = (struct tag){name, number};
    catalog->tags = tags;
}

void catalog_remove_tag(struct catalog *catalog, struct tag *tag) {
    *tag = catalog->tags[--catalog->tag_count];
}

void catalog_set_retention(struct catalog *catalog, const cairn_retention *retention) {
    catalog->retention = *retention;
    catalog->retention.best_metric = arena_string(&catalog->arena, retention->best_metric);
}

void catalog_clear(struct catalog *catalog) {
    arena_free(&catalog->arena);
    *catalog = (struct catalog){0};
}
