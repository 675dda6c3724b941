#include "save/save_index.h"

#include "format/document.h"
#include "history/catalog_encoding.h"
#include "history/terms.h"
#include "redundancy/partners.h"
#include "save/reduce.h"

/* Local. A tensor's first count of infinities follows it, through a change of wrapper too. */
static cairn_status inherit_infinities(struct save *save, struct plan *plan, cairn_error *error) {
    const struct layout *layout = &plan->layout;
    const struct layout *old = save->parent_layout;
    const struct rules *rules = NULL;
    const struct table *full = &save->full_table;
    if (hash_equal(full->layout, layout->hash) && full->record_count == layout->count) {
        for (size_t t = 0; t < layout->count; t++)
            save->table.records[t].first_infinities = full->records[t].first_infinities;
    }
    cairn_status status = old != NULL ? tier_rules(save->tier, &rules, error) : CAIRN_OK;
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
static void fill_version(struct save *save, struct plan *plan) {
    struct layout *layout = &plan->layout;
    struct version *version = &save->version;
    version->iteration = save->iteration;
    version->id = save->change.save_id;
    if (version->layout == 0) version->layout = version->id;
    version->ranks = layout->ranks;
    version->thinning = layout->has_extra_slots ? plan->thinning : 0;
    version->data[OWN_TIER] = DATA_WHOLE;
    version->clean = true;
    version->detached = save->detached;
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

cairn_status save_add_to_catalog(struct save *save, cairn_error *error) {
    struct catalog *next = &save->change.next;
    save->version.number = catalog_append(next, &save->version);
    if (!save->detached) {
        catalog_move_head(next, save->version.number);
        next->saved_on = arena_string(&next->arena, save->host);
    }
    if (save->tag != NULL) catalog_set_tag(next, save->tag, save->version.number);
    return next->arena.failed ? fail_memory(error) : CAIRN_OK;
}

/* Local. Each part is a rank's bundles; rank 0's annotations follow its own. */
static cairn_status append_version(struct save *save, struct plan *plan, struct gathered *parts,
                                   cairn_error *error) {
    struct table *table = &save->table;
    table->slots = layout_slots(&plan->layout);
    table->bundles = arena_new(&table->arena, struct bundle, table->slots);
    if (table->bundles == NULL) return fail_memory(error);
    for (size_t slot = 0; slot < table->slots; slot++) {
        table->bundles[slot] = get_bundle(&parts->of[slot % plan->layout.ranks], &table->arena);
    }
    save->version.time = get_f64(&parts->of[0]);
    save->host = arena_string(&table->arena, get_text(&parts->of[0], CAIRN_MAX_LABEL));
    save->tag = arena_string(&table->arena, get_text(&parts->of[0], CAIRN_MAX_LABEL));
    get_annotations(&parts->of[0], &table->arena, &save->version);
    if (table->arena.failed) return fail_memory(error);

    fill_version(save, plan);
    return save_add_to_catalog(save, error);
}

/* Versions share a layout's files, so a new one must not come to rely on a damaged one. */
static cairn_status ensure_layout(const struct save *save, const struct plan *plan,
                                  struct volume *volume, cairn_error *error) {
    struct buffer bytes = {0};
    cairn_status status = CAIRN_OK;
    for (uint32_t twin = 0; twin < TWINS && status == CAIRN_OK; twin++) {
        struct file_label label = {tier_catalog(save->tier)->store,
                                   version_layout(&save->version, twin)};
        status = save->version.layout == save->version.id
                     ? CAIRN_NOT_FOUND
                     : document_read(volume, &label, &bytes, error);
        if (status == CAIRN_NOT_FOUND || status == CAIRN_DAMAGED)
            status = document_write(volume, label, &plan->encoded, error);
    }
    buffer_free(&bytes);
    return status;
}

/* Local. */
static cairn_status write_index(struct save *save, struct plan *plan, cairn_error *error) {
    struct tier *tier = save->tier;
    struct file_label label = {tier_catalog(tier)->store, version_table(&save->version)};
    struct buffer table = {0};
    table_encode(&table, &save->table);
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < tier_site_count(tier) && status == CAIRN_OK; i++) {
        const struct site *site = tier_site(tier, i);
        if (!tier_leads(tier, site)) continue;
        status = ensure_layout(save, plan, site->volume, error);
        if (status == CAIRN_OK) status = document_write(site->volume, label, &table, error);
    }
    buffer_free(&table);
    return status;
}

cairn_status save_index(struct save *save, struct plan *plan, cairn_error *error) {
    struct tier *tier = save->tier;
    save->version.stored_bytes =
        save->jobs[OWN_SLOT].file_bytes + save->jobs[EXTRA_SLOT].file_bytes;
    cairn_status status =
        reduce_workloads(tier_group(tier), save->status, &plan->layout, &save->workload,
                         &save->table, &save->version.stored_bytes, error);
    if (status != CAIRN_OK) return status;

    struct buffer mine = {0};
    struct gathered parts = {0};
    for (size_t i = 0; i < layout_slots(&plan->layout) / plan->layout.ranks; i++) {
        const struct buffer *files = &save->jobs[i].bundle;
        put_bundle(&mine, &(struct bundle){buffer_items(files, struct file_id),
                                           buffer_count(files, struct file_id)});
    }
    if (tier_group(tier)->rank == 0)
        put_bytes(&mine, save->annotations.data, save->annotations.size);
    status = inherit_infinities(save, plan, error);
    status = group_gather(tier_group(tier), status, &mine, TO_ALL, &parts, error);
    if (status == CAIRN_OK) {
        status = append_version(save, plan, &parts, error);
        if (status == CAIRN_OK) status = write_index(save, plan, error);
        status = group_vote(tier_group(tier), status, error);
    }
    gathered_free(&parts);
    buffer_free(&mine);
    if (status != CAIRN_OK || save->version.copies == 1) return status;
    return copy_to_partners(tier, &save->version, &save->table, error);
}
