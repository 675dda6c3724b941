#include "history/catalog.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/numbers.h"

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

/* How many resident versions have at most that number. The newest ones have no gaps. */
static size_t count_up_to(const struct catalog *catalog, uint64_t number) {
    size_t high = catalog->version_count;
    uint64_t newer = catalog_last_number(catalog) - min_u64(number, catalog_last_number(catalog));
    size_t low = high - min_u64(newer, high);
    if (low == high || catalog->versions[low].number > number) return low;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (catalog->versions[middle].number <= number) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

struct version *catalog_at_or_before(const struct catalog *catalog, uint64_t number) {
    size_t count = count_up_to(catalog, number);
    return count > 0 ? &catalog->versions[count - 1] : NULL;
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

struct version *catalog_newest_whole(const struct catalog *catalog) {
    struct version *version = catalog_head(catalog);
    while (version != NULL && !version_is_whole(version))
        version = catalog_parent(catalog, version);
    return version;
}

static struct tag *find_tag_entry(const struct catalog *catalog, const char *name) {
    for (size_t i = 0; i < catalog->tag_count; i++) {
        if (catalog->tags[i].name != NULL && strcmp(catalog->tags[i].name, name) == 0)
            return &catalog->tags[i];
    }
    return NULL;
}

const struct tag *catalog_tag(const struct catalog *catalog, const char *name) {
    const struct tag *tag = find_tag_entry(catalog, name);
    return tag != NULL && tag->version != 0 ? tag : NULL;
}

static int compare_ids(const void *a, const void *b) {
    return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

bool catalog_lists(const struct catalog *catalog, uint64_t directory) {
    return catalog->directory_count > 0 &&
           bsearch(&directory, catalog->directories, catalog->directory_count, sizeof directory,
                   compare_ids) != NULL;
}

void catalog_sort_directories(struct catalog *catalog) {
    sort(catalog->directories, catalog->directory_count, sizeof(uint64_t), compare_ids);
}

void version_copy_annotations(struct arena *arena, struct version *version) {
    version->note = arena_string(arena, version->note);
    version->metrics =
        arena_copy(arena, version->metrics, version->metric_count * sizeof *version->metrics);
    if (version->metrics == NULL) version->metric_count = 0;
    if (version->metric_edits != NULL) {
        version->metric_edits =
            arena_copy(arena, version->metric_edits, version->metric_count * sizeof(uint64_t));
    }
    for (size_t i = 0; i < version->metric_count; i++) {
        version->metrics[i].name = arena_string(arena, version->metrics[i].name);
    }
}

cairn_retention retention_copy(struct arena *arena, cairn_retention retention) {
    retention.best_metric = arena_string(arena, retention.best_metric);
    retention.thin_to = arena_string(arena, retention.thin_to);
    return retention;
}

#define COPY_LIST(arena, items, count) arena_copy(arena, items, (count) * sizeof *(items))

void catalog_copy(struct catalog *copy, const struct catalog *catalog) {
    *copy = *catalog;
    copy->arena = (struct arena){0};
    copy->spare_versions = 0;
    struct arena *arena = &copy->arena;
    copy->runs = COPY_LIST(arena, catalog->runs, catalog->run_count);
    copy->directories = COPY_LIST(arena, catalog->directories, catalog->directory_count);
    copy->uploads = COPY_LIST(arena, catalog->uploads, catalog->upload_count);
    copy->terms = COPY_LIST(arena, catalog->terms, catalog->term_count);
    copy->pages = COPY_LIST(arena, catalog->pages, catalog->page_count);
    copy->versions = COPY_LIST(arena, catalog->versions, catalog->version_count);
    copy->tags = COPY_LIST(arena, catalog->tags, catalog->tag_count);
    copy->saved_on = arena_string(arena, catalog->saved_on);
    copy->rules = arena_string(arena, catalog->rules);
    for (int tier = 0; tier < TIERS; tier++) {
        copy->retention[tier] = retention_copy(arena, catalog->retention[tier]);
    }
    if (arena->failed) {
        *copy = (struct catalog){.arena = *arena};
        return;
    }
    for (size_t i = 0; i < copy->version_count; i++)
        version_copy_annotations(arena, &copy->versions[i]);
    for (size_t i = 0; i < copy->tag_count; i++)
        copy->tags[i].name = arena_string(arena, copy->tags[i].name);
}

struct version *catalog_insert(struct catalog *catalog, const struct version *version) {
    size_t count = catalog->version_count;
    if (catalog->spare_versions == 0) {
        size_t spare = count / 8 + 1;
        struct version *versions =
            arena_extend(&catalog->arena, catalog->versions, count, spare, sizeof *versions);
        if (versions == NULL) return NULL;
        catalog->versions = versions;
        catalog->spare_versions = spare;
    }
    catalog->spare_versions--;
    size_t place = count_up_to(catalog, version->number);
    struct version *inserted = &catalog->versions[place];
    memmove(inserted + 1, inserted, (count - place) * sizeof *inserted);
    catalog->version_count++;
    *inserted = *version;
    version_copy_annotations(&catalog->arena, inserted);
    return inserted;
}

uint64_t catalog_append(struct catalog *catalog, const struct version *version) {
    struct version appended = *version;
    appended.number = catalog_last_number(catalog) + 1;
    appended.page_digest = 0;
    return catalog_insert(catalog, &appended) != NULL ? appended.number : 0;
}

struct tag *catalog_tag_entry(struct catalog *catalog, const char *name) {
    struct tag *tag = find_tag_entry(catalog, name);
    if (tag != NULL) return tag;
    struct tag *tags =
        arena_extend(&catalog->arena, catalog->tags, catalog->tag_count, 1, sizeof *tags);
    name = arena_string(&catalog->arena, name);
    if (tags == NULL || name == NULL) return NULL;
    catalog->tags = tags;
    tags[catalog->tag_count].name = name;
    return &tags[catalog->tag_count++];
}

void catalog_set_tag(struct catalog *catalog, const char *name, uint64_t number) {
    struct tag *tag = catalog_tag_entry(catalog, name);
    if (tag == NULL || tag->version == number) return;
    tag->version = number;
    tag->edit = ++catalog->last_edit;
}

static bool same_text(const char *a, const char *b) {
    return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

void catalog_set_note(struct catalog *catalog, uint64_t number, const char *note) {
    struct version *version = catalog_version(catalog, number);
    if (version == NULL || same_text(version->note, note)) return;
    version->note = arena_string(&catalog->arena, note);
    version->note_edit = ++catalog->last_edit;
}

void version_merge_metric(struct arena *arena, struct version *version, cairn_metric metric,
                          uint64_t edit) {
    size_t count = version->metric_count;
    if (version->metric_edits == NULL) version->metric_edits = arena_new(arena, uint64_t, count);
    if (version->metric_edits == NULL) return;
    const cairn_metric *known = version_metric(version, metric.name);
    size_t place = known != NULL ? (size_t)(known - version->metrics) : count;
    if (known == NULL) {
        cairn_metric *metrics = arena_extend(arena, version->metrics, count, 1, sizeof *metrics);
        uint64_t *edits = arena_extend(arena, version->metric_edits, count, 1, sizeof *edits);
        const char *name = arena_string(arena, metric.name);
        if (metrics == NULL || edits == NULL || name == NULL) return;
        metrics[place].name = name;
        version->metrics = metrics;
        version->metric_edits = edits;
        version->metric_count++;
    }
    if (edit <= version->metric_edits[place]) return;
    version->metrics[place].value = metric.value;
    version->metric_edits[place] = edit;
}

void catalog_set_metric(struct catalog *catalog, uint64_t number, cairn_metric metric) {
    struct version *version = catalog_version(catalog, number);
    if (version == NULL) return;
    const cairn_metric *old = version_metric(version, metric.name);
    if (old == NULL || old->value != metric.value)
        version_merge_metric(&catalog->arena, version, metric, ++catalog->last_edit);
}

void catalog_set_rules(struct catalog *catalog, const char *rules) {
    if (same_text(catalog->rules, rules)) return;
    catalog->rules = arena_string(&catalog->arena, rules);
    catalog->rules_edit = ++catalog->last_edit;
}

void catalog_set_retention(struct catalog *catalog, int tier, const cairn_retention *retention) {
    const cairn_retention *old = &catalog->retention[tier];
    if (old->keep_last == retention->keep_last && old->keep_every == retention->keep_every &&
        old->keep_best == retention->keep_best && old->keep_full == retention->keep_full &&
        same_text(old->thin_to, retention->thin_to) &&
        same_text(old->best_metric, retention->best_metric)) {
        return;
    }
    catalog->retention[tier] = retention_copy(&catalog->arena, *retention);
    catalog->retention_edit[tier] = ++catalog->last_edit;
}

void catalog_clear(struct catalog *catalog) {
    arena_free(&catalog->arena);
    *catalog = (struct catalog){0};
}
