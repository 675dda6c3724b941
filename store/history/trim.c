#include "history/trim.h"

#include "base/numbers.h"
#include "history/page.h"

static bool is_named(const struct catalog *catalog, const struct version *version) {
    bool is = version->number == catalog->head;
    for (size_t i = 0; i < catalog->tag_count && !is; i++)
        is = catalog->tags[i].version == version->number;
    return is;
}

bool trim_removes(const struct catalog *catalog, const struct version *version) {
    return version->page_digest != 0 && !version_is_kept_anywhere(version) &&
           version->parent == version->number - 1 &&
           version->page_digest == version_page_digest(version) && !is_named(catalog, version);
}

static void trim_versions(struct catalog *catalog) {
    size_t kept = 0;
    for (size_t i = 0; i < catalog->version_count; i++) {
        if (!trim_removes(catalog, &catalog->versions[i]))
            catalog->versions[kept++] = catalog->versions[i];
    }
    catalog->spare_versions += catalog->version_count - kept;
    catalog->version_count = kept;
}

static size_t excess_of(size_t count) {
    return count - min_u64(count, MOST_REMEMBERED);
}

static void trim_terms(struct catalog *catalog) {
    size_t excess = excess_of(catalog->term_count);
    if (excess == 0) return;
    catalog->terms += excess;
    catalog->term_count -= excess;
    catalog->forgotten_terms += excess;
}

static int compare_runs(const void *left, const void *right) {
    const struct commit_run *a = left;
    const struct commit_run *b = right;
    return a->last != b->last ? compare_u64(a->last, b->last) : compare_u64(a->id, b->id);
}

/* The first run stays, since it tells a tier's catalogs from the other tier's. */
static void trim_runs(struct catalog *catalog) {
    size_t excess = excess_of(catalog->run_count);
    if (excess == 0) return;
    struct commit_run *runs = catalog->runs;
    sort(runs + 1, catalog->run_count - 1, sizeof *runs, compare_runs);
    catalog->forgotten_generations = max_u64(catalog->forgotten_generations, runs[excess].last + 1);
    runs[excess] = runs[0];
    catalog->runs += excess;
    catalog->run_count -= excess;
}

/* Tags first, and then removals from the newest. */
static int compare_tags(const void *left, const void *right) {
    const struct tag *a = left;
    const struct tag *b = right;
    if ((a->version == 0) != (b->version == 0)) return a->version == 0 ? 1 : -1;
    return a->edit != b->edit ? compare_u64(b->edit, a->edit) : strcmp(a->name, b->name);
}

static void trim_removals(struct catalog *catalog) {
    size_t removals = 0;
    for (size_t i = 0; i < catalog->tag_count; i++) removals += catalog->tags[i].version == 0;
    if (excess_of(removals) == 0) return;
    sort(catalog->tags, catalog->tag_count, sizeof *catalog->tags, compare_tags);
    catalog->tag_count -= excess_of(removals);
}

void catalog_trim(struct catalog *catalog) {
    trim_versions(catalog);
    trim_terms(catalog);
    trim_runs(catalog);
    trim_removals(catalog);
}
