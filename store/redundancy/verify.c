#include "redundancy/verify.h"

#include "base/numbers.h"
#include "base/result.h"
#include "format/file_check.h"
#include "format/store_files.h"
#include "redundancy/spread.h"
#include "sites/inventory_gather.h"

struct verification {
    struct tier *tier;
    const struct catalog *catalog;
    const struct version *only;
    struct required_files needs;
    struct inventory inventory;
    struct buffer findings; /* Encoded: a copy, a tensor and a message. */
    struct copy current;
    cairn_health *health;
    struct buffer faults;
};

static void note_damage(void *context, const char *tensor, const cairn_error *damage) {
    struct verification *run = context;
    put_copy(&run->findings, run->current);
    put_text(&run->findings, tensor);
    put_text(&run->findings, damage->message);
}

static cairn_status check_copy(struct verification *run, struct copy copy, cairn_error *error) {
    const struct tier *tier = run->tier;
    struct file_check check = {tier_options(tier)->threads, run, .found = note_damage};
    run->current = copy;
    cairn_status status =
        file_check(tier_volume(tier, copy.site),
                   (struct file_label){run->catalog->store, copy.file}, &check, error);
    if (status == CAIRN_NOT_FOUND) note_damage(run, NULL, error);
    return status == CAIRN_DAMAGED || status == CAIRN_NOT_FOUND ? CAIRN_OK : status;
}

/* Local. File b is rightly absent until a directory's first change is confirmed, and so are the
 * markers of a directory in format 1. */
static cairn_status check_catalogs(struct verification *run, uint32_t index, cairn_error *error) {
    const struct site *site = tier_site(run->tier, index);
    const struct slot_summary *slots = site->slots;
    bool is_format_2 = slots[NEWEST_B].state != SLOT_ABSENT;
    bool is_format_1 = slots[FORMAT_1_B].state == SLOT_SOUND;
    cairn_status status = CAIRN_OK;
    for (size_t slot = 0; slot < CATALOG_SLOTS && status == CAIRN_OK; slot++) {
        bool is_expected = is_format_2 || (slot_format(slot) == CATALOG_FORMAT_1
                                               ? is_format_1
                                               : site->has_data && slot == NEWEST_A);
        if (slots[slot].state == SLOT_DAMAGED ||
            (slots[slot].state == SLOT_ABSENT && is_expected)) {
            status = check_copy(run, (struct copy){.file = slots[slot].file, .site = index}, error);
        }
    }
    return status;
}

/* Local. */
static cairn_status read_everything(struct verification *run, cairn_error *error) {
    struct tier *tier = run->tier;
    struct copies copies = inventory_all(&run->inventory);
    struct progress progress = {.handle = tier_handle(tier)};
    for (size_t i = 0; i < copies.count; i++) {
        run->health->files++;
        run->health->bytes += copies.items[i].size;
        if (tier_leads(tier, tier_site(tier, copies.items[i].site))) {
            progress.total += copies.items[i].size;
        }
    }
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < copies.count && status == CAIRN_OK; i++) {
        if (!tier_leads(tier, tier_site(tier, copies.items[i].site))) continue;
        status = check_copy(run, copies.items[i], error);
        progress_add(&progress, copies.items[i].size);
    }
    for (uint32_t i = 0; i < tier_site_count(tier) && status == CAIRN_OK; i++) {
        if (tier_leads(tier, tier_site(tier, i))) status = check_catalogs(run, i, error);
    }
    return status;
}

/* `text` is the message without the version and the rank. */
static void add_fault(struct verification *run, cairn_fault fault, cairn_error *text) {
    struct arena *arena = result_arena(run->health);
    const struct version *version = catalog_version(run->catalog, fault.version);
    if (fault.rank >= 0) error_prefix(text, "rank %d: ", fault.rank);
    if (version != NULL) {
        error_prefix(text, "%s: ", version_text(version).text);
    }
    fault.tensor = arena_string(arena, fault.tensor);
    fault.file = arena_string(arena, fault.file);
    fault.message = arena_string(arena, text->message);
    const cairn_fault *copy = arena_copy(arena, &fault, sizeof fault);
    put_bytes(&run->faults, &copy, sizeof(const cairn_fault *));
}

static void add_file_fault(struct verification *run, struct copy copy, const char *tensor,
                           const char *message) {
    const struct site *site = tier_site(run->tier, copy.site);
    size_t version = map_get(&run->needs.files, &copy.file, sizeof copy.file);
    struct file_address path = file_address(site->address, copy.file);
    cairn_fault fault = {CAIRN_FAULT_DAMAGED,
                         version != MAP_ABSENT ? version : 0,
                         tensor,
                         path.text,
                         site->leader,
                         NULL};
    cairn_error text;
    error_set(&text, CAIRN_DAMAGED, "%s%s", message != NULL ? message : path.text,
              message != NULL ? "" : " is missing");
    add_fault(run, fault, &text);
}

/* A store with an archive leaves versions behind on old nodes as a matter of course. */
static bool should_be_whole(const struct verification *run, const struct version_files *files) {
    bool is_routine = run->catalog->has_archive || run->catalog->reads_archive;
    return files->with_data &&
           (version_is_whole(files->version) || !is_routine || run->only != NULL);
}

/* New nodes get their pages from the archive, which may have been down. */
static void find_missing_pages(struct verification *run, uint32_t site) {
    for (size_t i = 0; i < buffer_count(&run->needs.pages, struct file_id); i++) {
        struct file_id file = buffer_items(&run->needs.pages, struct file_id)[i];
        bool is_listed = i < run->catalog->page_count;
        bool is_expected =
            (is_listed && !run->catalog->has_archive && !run->catalog->reads_archive) ||
            inventory_find(&run->inventory, file).count > 0;
        if (is_expected && !inventory_has(&run->inventory, file, site))
            add_file_fault(run, (struct copy){.file = file, .site = site}, NULL, NULL);
    }
}

/* A directory that took part in the last change has the pages, and the index of every version with
 * data. */
static void find_missing_indexes(struct verification *run) {
    for (uint32_t s = 0; s < tier_site_count(run->tier) && !run->catalog->unsettled; s++) {
        const struct site *site = tier_site(run->tier, s);
        if (!site->is_current || !catalog_lists(tier_catalog(run->tier), site->id)) continue;
        find_missing_pages(run, s);
        for (size_t v = 0; v < required_version_count(&run->needs); v++) {
            const struct version_files *needs = &required_versions(&run->needs)[v];
            for (size_t i = 0; should_be_whole(run, needs) && i < INDEX_FILES; i++) {
                struct file_id file = index_file(needs->version, i);
                bool newest =
                    map_get(&run->needs.files, &file, sizeof file) == needs->version->number;
                if (newest && !inventory_has(&run->inventory, file, s)) {
                    add_file_fault(run, (struct copy){.file = file, .site = s}, NULL, NULL);
                }
            }
        }
    }
}

static void take_findings(struct verification *run, struct reader reader,
                          struct inventory *damaged) {
    while (reader_has_more(&reader)) {
        struct copy copy = get_copy(&reader);
        const char *tensor = get_text(&reader, CAIRN_MAX_NAME);
        const char *message = get_text(&reader, CAIRN_MAX_TEXT);
        if (reader.failed || copy.site >= tier_site_count(run->tier)) return;
        add_file_fault(run, copy, tensor, message);
        if (copy.file.kind == FILE_CATALOG || copy.file.kind == FILE_MARKER) continue;
        inventory_add(damaged, copy);
        inventory_remove(&run->inventory, copy.file, copy.site);
    }
}

static void check_version(struct verification *run, const struct version_files *needs) {
    const struct version *version = needs->version;
    cairn_fault fault = {.kind = CAIRN_FAULT_LOST, .version = version->number, .rank = -1};
    cairn_error text;
    if (needs->table_is_lost ||
        inventory_sources(&run->inventory, version_layout(version, TWIN_A)).count == 0) {
        error_set(&text, CAIRN_DAMAGED, "its index is lost: no visible directory has a sound copy");
        add_fault(run, fault, &text);
    }
    size_t fewest = SIZE_MAX;
    for (size_t i = 0; i < needs->count; i++) {
        if (check_bundle(run->tier, &run->inventory, &needs->bundles[i], needs->version->ranks,
                         &text) != CAIRN_OK) {
            const struct file_id *lost = inventory_first_lost(&run->inventory, &needs->bundles[i]);
            struct file_name name = file_name(lost != NULL ? *lost : needs->bundles[i].files[0]);
            cairn_fault of_file = fault;
            of_file.file = name.text;
            add_fault(run, of_file, &text);
        } else {
            fewest = min_u64(
                fewest, spread_of_bundle(run->tier, &run->inventory, &needs->bundles[i]).copies);
        }
    }
    size_t due = spread_copies_due(run->catalog, version);
    if (fewest >= due) return;
    fault.kind = CAIRN_FAULT_SHORT;
    error_set(&text, CAIRN_DAMAGED, "it is short of copies: part of it has %zu of %zu", fewest,
              due);
    explain_absence(run->tier, &text);
    add_fault(run, fault, &text);
}

/* Local. */
static cairn_status conclude(struct verification *run, const struct gathered *findings,
                             struct inventory *damaged, cairn_error *error) {
    struct arena *arena = result_arena(run->health);
    find_missing_indexes(run);
    for (int rank = 0; rank < tier_group(run->tier)->size; rank++) {
        take_findings(run, findings->of[rank], damaged);
    }
    inventory_sort(damaged);
    for (size_t v = required_version_count(&run->needs); v > 0; v--) {
        const struct version_files *needs = &required_versions(&run->needs)[v - 1];
        if (!should_be_whole(run, needs)) continue;
        run->health->versions++;
        check_version(run, needs);
    }
    run->health->count = buffer_count(&run->faults, const cairn_fault *);
    run->health->items = arena_copy(arena, run->faults.data, run->faults.size);
    arena->failed |= run->faults.failed || damaged->list.failed;
    return result_status(run->health, error);
}

cairn_status verify_files(struct tier *tier, const struct catalog *catalog,
                          const struct version *only, struct inventory *damaged,
                          cairn_health **health, cairn_error *error) {
    struct verification run = {tier, catalog, only, .health = result_new(sizeof *run.health)};
    struct inventory_request request = {tier_sites(tier), tier_site_count(tier),
                                        .needs = &run.needs};
    struct gathered findings = {0};
    if (only == NULL) required_files_add_pages(&run.needs, catalog);
    cairn_status status =
        required_files_gather(tier, catalog, only, only == NULL, &run.needs, error);
    if (status == CAIRN_OK) {
        status = run.health != NULL ? CAIRN_OK : fail_memory(error);
        status =
            keep_failure(status, inventory_gather(tier, status, &request, &run.inventory, error));
    }
    if (status == CAIRN_OK) {
        status = read_everything(&run, error);
        status = group_gather(tier_group(tier), status, &run.findings, TO_ALL, &findings, error);
    }
    if (status == CAIRN_OK) {
        status = group_vote(tier_group(tier), conclude(&run, &findings, damaged, error), error);
    }
    *health = result_if(status, run.health);
    gathered_free(&findings);
    buffer_free(&run.faults);
    buffer_free(&run.findings);
    inventory_free(&run.inventory);
    required_files_free(&run.needs);
    return status;
}
