/* Leaders read the files of their sites. Every rank then draws the same conclusions. */
#include "base/numbers.h"
#include "operations/health.h"
#include "operations/results.h"
#include "sites/inventory_gather.h"

struct examination {
    cairn_store *store;
    const struct catalog *catalog;
    struct needs needs;
    struct inventory inventory;
    struct buffer findings; /* Encoded: a copy, a tensor and a message. */
    struct copy current;
    cairn_health *health;
    struct buffer faults;
};

static void note_damage(void *context, const char *tensor, const cairn_error *damage) {
    struct examination *exam = context;
    put_copy(&exam->findings, exam->current);
    put_text(&exam->findings, tensor);
    put_text(&exam->findings, damage->message);
}

static cairn_status check_copy(struct examination *exam, struct copy copy, cairn_error *error) {
    const cairn_store *store = exam->store;
    struct file_check check = {store->options.threads, exam, .found = note_damage};
    struct path path = path_of(store->survey.sites[copy.site].path, copy.file);
    exam->current = copy;
    cairn_status status =
        file_check(path.text, (struct file_label){exam->catalog->store, copy.file}, &check, error);
    if (status == CAIRN_NOT_FOUND) note_damage(exam, NULL, error);
    return status == CAIRN_DAMAGED || status == CAIRN_NOT_FOUND ? CAIRN_OK : status;
}

/* Local. File b is rightly absent until a directory's first change is confirmed. */
static cairn_status check_catalogs(struct examination *exam, uint32_t index, cairn_error *error) {
    const struct site *site = &exam->store->survey.sites[index];
    bool has_b = site->damaged[TWIN_B] || site->catalogs[TWIN_B] != 0;
    cairn_status status = CAIRN_OK;
    for (uint32_t twin = 0; twin < TWINS && status == CAIRN_OK; twin++) {
        bool suspect =
            site->damaged[twin] || (site->catalogs[twin] == 0 && (has_b || site->has_data));
        struct copy copy = {.file = {.slot = twin, .kind = FILE_CATALOG}, .site = index};
        if (suspect) status = check_copy(exam, copy, error);
    }
    return status;
}

/* Local. */
static cairn_status read_everything(struct examination *exam, cairn_error *error) {
    cairn_store *store = exam->store;
    struct copies copies = inventory_all(&exam->inventory);
    struct progress progress = {.store = store};
    for (size_t i = 0; i < copies.count; i++) {
        exam->health->files++;
        exam->health->bytes += copies.items[i].size;
        if (site_is_mine(store, &store->survey.sites[copies.items[i].site])) {
            progress.total += copies.items[i].size;
        }
    }
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < copies.count && status == CAIRN_OK; i++) {
        if (!site_is_mine(store, &store->survey.sites[copies.items[i].site])) continue;
        status = check_copy(exam, copies.items[i], error);
        progress_add(&progress, copies.items[i].size);
    }
    for (uint32_t i = 0; i < store->survey.count && status == CAIRN_OK; i++) {
        if (site_is_mine(store, &store->survey.sites[i])) status = check_catalogs(exam, i, error);
    }
    return status;
}

/* `said` is the message without the version and the rank. */
static void add_fault(struct examination *exam, cairn_fault fault, cairn_error *said) {
    struct arena *arena = result_arena(exam->health);
    const struct version *version = catalog_version(exam->catalog, fault.version);
    if (fault.rank >= 0) error_prefix(said, "rank %d: ", fault.rank);
    if (version != NULL) {
        error_prefix(said, "%s: ", version_text(version).text);
    }
    fault.tensor = arena_string(arena, fault.tensor);
    fault.file = arena_string(arena, fault.file);
    fault.message = arena_string(arena, said->message);
    const cairn_fault *copy = arena_copy(arena, &fault, sizeof fault);
    put_bytes(&exam->faults, &copy, sizeof(const cairn_fault *));
}

static void add_file_fault(struct examination *exam, struct copy copy, const char *tensor,
                           const char *message) {
    const struct site *site = &exam->store->survey.sites[copy.site];
    size_t version = map_get(&exam->needs.files, &copy.file, sizeof copy.file);
    struct path path = path_of(site->path, copy.file);
    cairn_fault fault = {CAIRN_FAULT_DAMAGED,
                         version != MAP_ABSENT ? version : 0,
                         tensor,
                         path.text,
                         site->leader,
                         NULL};
    cairn_error said;
    error_set(&said, CAIRN_DAMAGED, "%s%s", message != NULL ? message : path.text,
              message != NULL ? "" : " is missing");
    add_fault(exam, fault, &said);
}

/* A directory that took part in the last change has the index of every version with data. */
static void find_missing_indexes(struct examination *exam) {
    const struct survey *survey = &exam->store->survey;
    for (uint32_t s = 0; s < survey->count && !exam->catalog->unsettled; s++) {
        const struct site *site = &survey->sites[s];
        if (!site->is_current || !catalog_lists(&exam->store->catalog, site->id)) continue;
        for (size_t v = 0; v < needs_count(&exam->needs); v++) {
            const struct version_needs *needs = &needs_versions(&exam->needs)[v];
            for (size_t i = 0; needs->with_data && i < INDEX_FILES; i++) {
                struct file_id file = index_file(needs->version, i);
                bool newest =
                    map_get(&exam->needs.files, &file, sizeof file) == needs->version->number;
                if (newest && !inventory_has(&exam->inventory, file, s)) {
                    add_file_fault(exam, (struct copy){.file = file, .site = s}, NULL, NULL);
                }
            }
        }
    }
}

static void take_findings(struct examination *exam, struct reader reader,
                          struct inventory *damaged) {
    while (reader_has_more(&reader)) {
        struct copy copy = get_copy(&reader);
        const char *tensor = get_text(&reader, CAIRN_MAX_NAME);
        const char *message = get_text(&reader, CAIRN_MAX_TEXT);
        if (reader.failed || copy.site >= exam->store->survey.count) return;
        add_file_fault(exam, copy, tensor, message);
        if (copy.file.kind == FILE_CATALOG) continue;
        inventory_add(damaged, copy);
        inventory_remove(&exam->inventory, copy.file, copy.site);
    }
}

/* Sites that readers on several hosts see are one directory, and one copy. */
static size_t count_copies(const struct examination *exam, const struct bundle *bundle,
                           uint32_t *sites) {
    size_t holders = inventory_holders(&exam->inventory, bundle, sites);
    size_t copies = 0;
    for (size_t i = 0; i < holders; i++) copies += !exam->store->survey.sites[sites[i]].is_repeat;
    return copies > 0 ? copies : holders > 0;
}

static void judge_version(struct examination *exam, const struct version_needs *needs,
                          uint32_t *sites) {
    const struct version *version = needs->version;
    cairn_fault fault = {.kind = CAIRN_FAULT_LOST, .version = version->number, .rank = -1};
    cairn_error said;
    if (needs->table_is_lost ||
        inventory_sources(&exam->inventory, version_layout(version, TWIN_A)).count == 0) {
        error_set(&said, CAIRN_DAMAGED, "its index is lost: no visible directory has a sound copy");
        add_fault(exam, fault, &said);
    }
    size_t fewest = SIZE_MAX;
    for (size_t i = 0; i < needs->count; i++) {
        if (check_bundle(exam->store, &exam->inventory, &needs->bundles[i], &said) != CAIRN_OK) {
            const struct file_id *lost = inventory_first_lost(&exam->inventory, &needs->bundles[i]);
            struct file_name name = file_name(lost != NULL ? *lost : needs->bundles[i].files[0]);
            cairn_fault of_file = fault;
            of_file.file = name.text;
            add_fault(exam, of_file, &said);
        } else {
            fewest = min_u64(fewest, count_copies(exam, &needs->bundles[i], sites));
        }
    }
    size_t due = min_u64(version->copies, exam->catalog->directory_count);
    if (fewest >= due) return;
    fault.kind = CAIRN_FAULT_SHORT;
    error_set(&said, CAIRN_DAMAGED, "it is short of copies: part of it has %zu of %zu", fewest,
              due);
    explain_absence(exam->store, &said);
    add_fault(exam, fault, &said);
}

/* Local. */
static cairn_status conclude(struct examination *exam, const struct gathered *findings,
                             struct inventory *damaged, cairn_error *error) {
    struct arena *arena = result_arena(exam->health);
    find_missing_indexes(exam);
    for (int rank = 0; rank < exam->store->group->size; rank++) {
        take_findings(exam, findings->of[rank], damaged);
    }
    inventory_sort(damaged);
    uint32_t *sites = arena_new(arena, uint32_t, exam->store->survey.count);
    for (size_t v = needs_count(&exam->needs); v > 0 && sites != NULL; v--) {
        const struct version_needs *needs = &needs_versions(&exam->needs)[v - 1];
        exam->health->versions += needs->with_data;
        if (needs->with_data) judge_version(exam, needs, sites);
    }
    exam->health->count = buffer_count(&exam->faults, const cairn_fault *);
    exam->health->items = arena_copy(arena, exam->faults.data, exam->faults.size);
    arena->failed |= exam->faults.failed || damaged->list.failed;
    return result_status(exam->health, error);
}

cairn_status examine(cairn_store *store, const struct catalog *catalog, const struct version *only,
                     struct inventory *damaged, cairn_health **health, cairn_error *error) {
    struct examination exam = {store, catalog, .health = result_new(sizeof *exam.health)};
    struct stock_request request = {store->survey.sites, store->survey.count, .needs = &exam.needs};
    struct gathered findings = {0};
    cairn_status status = needs_gather(store, catalog, only, only == NULL, &exam.needs, error);
    if (status == CAIRN_OK) {
        status = exam.health != NULL ? CAIRN_OK : fail_memory(error);
        status = keep_failure(status, take_stock(store, status, &request, &exam.inventory, error));
    }
    if (status == CAIRN_OK) {
        status = read_everything(&exam, error);
        status = group_gather(store->group, status, &exam.findings, TO_ALL, &findings, error);
    }
    if (status == CAIRN_OK) {
        status = group_vote(store->group, conclude(&exam, &findings, damaged, error), error);
    }
    *health = result_if(status, exam.health);
    gathered_free(&findings);
    buffer_free(&exam.faults);
    buffer_free(&exam.findings);
    inventory_free(&exam.inventory);
    needs_free(&exam.needs);
    return status;
}
