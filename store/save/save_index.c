/* From sealed segments to a version in the next catalog, with every file where it must be. */
#include "redundancy/copy.h"
#include "save/reduce.h"
#include "save/save.h"

/* Local. A tensor's first count of infinities follows it, through a change of wrapper too. */
static cairn_status inherit_infinities(struct save *save, cairn_error *error) {
    const struct layout *layout = &save->store->plan.layout;
    const struct layout *old = save->parent_layout;
    const struct rules *rules = NULL;
    cairn_status status = old != NULL ? store_rules(save->store, &rules, error) : CAIRN_OK;
    struct arena arena = {0};
    struct map canonical = {0};
    for (size_t t = 0; status == CAIRN_OK && old != NULL && old != layout && t < old->count; t++) {
        const char *name = rules_apply(rules, old->tensors[t].spec.name, &arena);
        if (name == NULL || !map_put(&canonical, name, strlen(name), t))
            status = fail_memory(error);
    }
    for (size_t t = 0; status == CAIRN_OK && old != NULL && t < layout->count; t++) {
        const char *name = layout->tensors[t].spec.name;
        const struct tensor *same = old == layout ? &old->tensors[t] : layout_find(old, name);
        size_t before = same != NULL ? (size_t)(same - old->tensors) : MAP_ABSENT;
        if (same == NULL) {
            name = rules_apply(rules, name, &arena);
            if (name == NULL) status = fail_memory(error);
            if (name != NULL) before = map_get(&canonical, name, strlen(name));
        }
        if (before == MAP_ABSENT) continue;
        save->table.records[t].first_infinities =
            save->parent_table.records[before].first_infinities;
    }
    map_free(&canonical);
    arena_free(&arena);
    return status;
}

/* Local. */
static void fill_version(struct save *save) {
    struct layout *layout = &save->store->plan.layout;
    struct version *version = &save->version;
    version->iteration = save->iteration;
    version->id = save->change.save_id;
    version->layout = layout->hash.low;
    version->ranks = layout->ranks;
    version->has_data = version->clean = true;
    layout_set_lengths(layout, save->table.lengths);
    for (size_t t = 0; t < layout->count; t++) {
        version->logical_bytes += tensor_bytes(&layout->tensors[t]);
        version->clean &= !tensor_is_bad(&save->table.records[t]);
    }
    for (size_t slot = 0; slot < save->table.slots; slot++) {
        const struct bundle *bundle = &save->table.bundles[slot];
        for (size_t i = 0; i < bundle->count; i++) {
            version->refers |= bundle->files[i].id != version->id;
        }
    }
}

/* Local. Each part is a rank's bundle; rank 0's remarks follow its own. */
static cairn_status append_version(struct save *save, struct gathered *parts, cairn_error *error) {
    struct table *table = &save->table;
    struct catalog *next = &save->change.next;
    table->slots = (size_t)save->store->group->size;
    table->bundles = arena_new(&table->arena, struct bundle, table->slots);
    if (table->bundles == NULL) return fail_memory(error);
    for (size_t slot = 0; slot < table->slots; slot++) {
        table->bundles[slot] = get_bundle(&parts->of[slot], &table->arena);
    }
    save->version.time = get_f64(&parts->of[0]);
    const char *tag = get_text(&parts->of[0], CAIRN_MAX_LABEL);
    get_annotations(&parts->of[0], &table->arena, &save->version);
    if (table->arena.failed) return fail_memory(error);

    fill_version(save);
    save->version.number = catalog_append(next, &save->version);
    catalog_move_head(next, save->version.number);
    if (tag != NULL) catalog_set_tag(next, tag, save->version.number);
    return next->arena.failed ? fail_memory(error) : CAIRN_OK;
}

/* Versions share a layout's files, so a new one must not come to rely on a rotten one. */
static cairn_status ensure_layout(const struct save *save, struct site *site, cairn_error *error) {
    const struct buffer *encoded = &save->store->plan.encoded;
    struct file_label labels[TWINS];
    cairn_status found[TWINS];
    struct buffer bytes = {0};
    cairn_status status = CAIRN_OK;
    for (uint32_t twin = 0; twin < TWINS && status == CAIRN_OK; twin++) {
        labels[twin] =
            (struct file_label){save->store->catalog.store, version_layout(&save->version, twin)};
        found[twin] = status = document_read(site->path, &labels[twin], &bytes, error);
        if (status == CAIRN_OK &&
            !hash_equal(hash_bytes(bytes.data, bytes.size), save->table.layout)) {
            status = fail(error, CAIRN_INVALID, "another layout has the same id; rename a tensor");
        }
        if (status == CAIRN_NOT_FOUND || status == CAIRN_DAMAGED) status = CAIRN_OK;
    }
    buffer_free(&bytes);
    if (status != CAIRN_OK) return status;
    site->made_layout = found[TWIN_A] == CAIRN_NOT_FOUND && found[TWIN_B] == CAIRN_NOT_FOUND;
    for (size_t twin = 0; twin < TWINS && status == CAIRN_OK; twin++) {
        if (found[twin] != CAIRN_OK)
            status = document_write(site->path, labels[twin], encoded, error);
    }
    return status;
}

/* Local. */
static cairn_status write_index(const struct save *save, cairn_error *error) {
    cairn_store *store = save->store;
    struct file_label label = {store->catalog.store, version_table(&save->version)};
    struct buffer table = {0};
    table_encode(&table, &save->table);
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < store->survey.count && status == CAIRN_OK; i++) {
        struct site *site = &store->survey.sites[i];
        if (!site_is_mine(store, site)) continue;
        status = ensure_layout(save, site, error);
        if (status == CAIRN_OK) status = document_write(site->path, label, &table, error);
    }
    buffer_free(&table);
    return status;
}

static cairn_status plan_partners(const struct copying *copying, struct placement *placement,
                                  cairn_error *error) {
    const struct version_needs *needs = needs_versions(copying->needs);
    for (size_t i = 0; i < needs->count; i++) {
        if (place_bundle(placement, &needs->bundles[i], needs->version->copies)) continue;
        return check_bundle(copying->store, placement->inventory, &needs->bundles[i], error);
    }
    return CAIRN_OK;
}

static cairn_status copy_to_partners(const struct save *save, cairn_error *error) {
    cairn_store *store = save->store;
    struct needs needs = {0};
    needs_add(&needs, &save->version, &save->table);
    struct copying copying = {
        store->survey.sites, store->survey.count, &needs,
        plan_partners,       .store = store,      .just_saved = save->version.id};
    cairn_status status = copy_files(&copying, error);
    inventory_free(&copying.damaged);
    needs_free(&needs);
    return status;
}

cairn_status save_index(struct save *save, cairn_error *error) {
    cairn_store *store = save->store;
    save->version.stored_bytes = save->job.file_bytes;
    cairn_status status = reduce_workloads(store, save->status, &save->workload, &save->table,
                                           &save->version.stored_bytes, error);
    if (status != CAIRN_OK) return status;

    struct bundle bundle = {buffer_items(&save->job.bundle, struct file_id),
                            buffer_count(&save->job.bundle, struct file_id)};
    struct buffer mine = {0};
    struct gathered parts = {0};
    put_bundle(&mine, &bundle);
    if (store->group->rank == 0) put_bytes(&mine, save->annotations.data, save->annotations.size);
    status = inherit_infinities(save, error);
    status = group_gather(store->group, status, &mine, TO_ALL, &parts, error);
    if (status == CAIRN_OK) {
        status = append_version(save, &parts, error);
        if (status == CAIRN_OK) status = write_index(save, error);
        status = group_vote(store->group, status, error);
    }
    gathered_free(&parts);
    buffer_free(&mine);
    return status == CAIRN_OK && save->version.copies > 1 ? copy_to_partners(save, error) : status;
}
