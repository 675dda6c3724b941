#include "save/ancestors.h"

#include "history/partial.h"
#include "sites/index.h"

static cairn_status fetch_parent_index(struct save *save, const struct layout *layout,
                                       struct tier *source, const struct version *parent,
                                       cairn_error *error) {
    cairn_status status = index_fetch_table(source, parent, &save->parent_table, error);
    if (status == CAIRN_OK && hash_equal(save->parent_table.layout, layout->hash)) {
        save->version.layout = parent->layout;
    } else if (status == CAIRN_OK) {
        status = index_fetch(source, parent, error);
        layout = &tier_index(source)->layout;
    }
    if (status == CAIRN_OK && save->parent_table.record_count == layout->count)
        save->parent_layout = layout;
    return status;
}

/* Local. Older segments are referred to only if they need no copying, which rot in them would fail.
 * A detached save refers to none, since the job may prune them while it runs. */
static bool may_refer(const struct save *save, const struct version *ancestor) {
    return !save->detached && version_is_whole(ancestor) &&
           ancestor->copies >= save->version.copies && save->change.steady &&
           !tier_met_damage(save->tier) && tier_options(save->tier)->reuse != CAIRN_REUSE_NEVER;
}

/* Local. The segment that the job's slot wrote in the table's version, or id 0. */
static struct file_id segment_in(const struct table *table, const struct write_job *job) {
    bool has_one = job->slot < table->slots && table->bundles[job->slot].count > 0;
    return has_one ? table->bundles[job->slot].files[0] : (struct file_id){0};
}

static cairn_status study_parent(struct save *save, const struct layout *layout,
                                 struct tier *archive, const struct version *parent,
                                 cairn_error *error) {
    cairn_status status = fetch_parent_index(save, layout, save->tier, parent, error);
    if (status == CAIRN_DAMAGED && archive != NULL) {
        status = fetch_parent_index(save, layout, archive, parent, error);
        return group_is_broken(tier_group(save->tier)) ? status : CAIRN_OK;
    }
    if (status != CAIRN_OK) return status == CAIRN_DAMAGED ? CAIRN_OK : status;
    for (size_t i = 0; i < SLOTS_OF_RANK && may_refer(save, parent); i++) {
        save->jobs[i].parent_segment = segment_in(&save->parent_table, &save->jobs[i]);
        save->jobs[i].parent_iteration = parent->iteration;
    }
    return CAIRN_OK;
}

static cairn_status study_last_full(struct save *save, const struct version *full,
                                    cairn_error *error) {
    cairn_status status = index_fetch_table(save->tier, full, &save->full_table, error);
    if (status != CAIRN_OK) {
        table_clear(&save->full_table);
        return status == CAIRN_DAMAGED ? CAIRN_OK : status;
    }
    for (size_t i = 0; i < SLOTS_OF_RANK && may_refer(save, full); i++) {
        save->full_id = full->id;
        save->jobs[i].earlier_segment = segment_in(&save->full_table, &save->jobs[i]);
        save->jobs[i].earlier_iteration = full->iteration;
    }
    return CAIRN_OK;
}

cairn_status ancestors_study(struct save *save, const struct layout *layout, struct tier *archive,
                             cairn_error *error) {
    const struct catalog *catalog = &save->change.next;
    const struct version *parent = catalog_parent(catalog, &save->version);
    if (parent == NULL) return CAIRN_OK;
    cairn_status status = study_parent(save, layout, archive, parent, error);
    const struct version *full =
        parent->partial && !save->version.partial ? catalog_full_before(catalog, parent) : NULL;
    return status == CAIRN_OK && full != NULL ? study_last_full(save, full, error) : status;
}

static bool is_as_studied(const struct version *ancestor, const struct table *table) {
    return ancestor != NULL && version_is_kept(ancestor) &&
           ancestor->thinned[OWN_TIER] == table->is_thinned;
}

bool ancestors_are_kept(const struct save *save, const struct catalog *catalog) {
    if (!save->version.refers) return true;
    return is_as_studied(catalog_find(catalog, save->parent_id), &save->parent_table) &&
           (save->full_id == 0 ||
            is_as_studied(catalog_find(catalog, save->full_id), &save->full_table));
}
