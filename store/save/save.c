#include "save/save.h"

#include <inttypes.h>

#include "base/digest.h"
#include "base/numbers.h"
#include "history/retention.h"
#include "history/selector.h"
#include "save/save_index.h"
#include "save/snapshot.h"
#include "save/write.h"
#include "sites/index.h"

enum { DEFAULT_COPIES = 2 };

struct saver {
    struct committer *committer;
    struct tier *archive;
    struct plan plan;
    struct staging snapshot;
    uint64_t last_id;
};

struct saver *saver_new(struct committer *committer, struct tier *archive) {
    struct saver *saver = calloc(1, sizeof *saver);
    if (saver != NULL) *saver = (struct saver){.committer = committer, .archive = archive};
    return saver;
}

uint64_t saver_last_id(const struct saver *saver) {
    return saver->last_id;
}

void saver_free(struct saver *saver) {
    if (saver == NULL) return;
    plan_clear(&saver->plan);
    staging_free(&saver->snapshot);
    free(saver);
}

static cairn_status encode_annotations(struct save *save, const cairn_save_options *options,
                                       cairn_error *error) {
    cairn_status status = check_metrics(options->metrics, options->metric_count, error);
    if (status == CAIRN_OK) status = check_note(options->note, error);
    if (status == CAIRN_OK && options->tag != NULL) status = check_tag(options->tag, error);
    if (status != CAIRN_OK) return status;
    struct version annotations = {.note = options->note,
                                  .metrics = (cairn_metric *)options->metrics,
                                  .metric_count = options->metric_count};
    put_f64(&save->annotations, seconds_since_1970());
    put_text(&save->annotations, options->tag);
    put_annotations(&save->annotations, &annotations);
    return buffer_status(&save->annotations, error);
}

void save_begin(struct save *save, struct saver *saver, cairn_status status, uint64_t iteration,
                const cairn_state *state, const cairn_save_options *options,
                const cairn_error *error) {
    *save = (struct save){
        saver,           committer_tier(saver->committer), state, iteration, options->new_root,
        .status = status};
    save->call = digest_number(digest_number(digest_of("save"), iteration), options->new_root);
    if (status != CAIRN_OK) save->error = *error;
    if (save->status == CAIRN_OK) save->status = encode_annotations(save, options, &save->error);
    if (save->status == CAIRN_OK)
        save->status = stream_events_record(&save->events, state, &save->error);
}

static bool holds_parent(const struct catalog *catalog, const struct committer *committer) {
    const struct version *version = catalog_version(catalog, committer_parent_number(committer));
    return version != NULL && version->id == committer_parent_id(committer);
}

static const struct catalog *archive_resumed_from(const struct saver *saver) {
    if (saver->archive == NULL) return NULL;
    const struct catalog *catalog = tier_catalog(saver->archive);
    return holds_parent(catalog, saver->committer) ? catalog : NULL;
}

/* Local. */
static cairn_status choose_parent(struct save *save, cairn_error *error) {
    struct catalog *next = &save->change.next;
    const struct committer *committer = save->saver->committer;
    uint64_t loaded = committer_parent_number(committer);
    /* A job that resumed from its archive goes on with that history, whose data stays there. */
    if (!holds_parent(next, committer) && archive_resumed_from(save->saver) != NULL) {
        lineage_follow(next, archive_resumed_from(save->saver));
        if (next->arena.failed) return fail_memory(error);
    }
    if (save->new_root) return CAIRN_OK;
    if (loaded != 0 && !holds_parent(next, committer)) {
        return fail(error, CAIRN_CONFLICT,
                    "the version that this job last loaded is not in the store's history; load "
                    "again, or start a new root");
    }
    save->version.parent = loaded != 0 ? loaded : next->head;
    const struct version *parent = catalog_parent(next, &save->version);
    if (parent == NULL || parent->iteration <= save->iteration) return CAIRN_OK;
    return fail(error, CAIRN_INVALID,
                "it would follow the later %s; load or roll back to an earlier version first, or "
                "start a new root (new_root, --new-root)",
                version_text(parent).text);
}

/* Local. */
static cairn_status choose_copies(struct save *save, cairn_error *error) {
    struct tier *tier = save->tier;
    size_t sites = tier_site_count(tier);
    unsigned asked = tier_options(tier)->copies;
    if (asked > sites) {
        return fail(error, CAIRN_INVALID, "%u copies were asked for, but the job has only %zu %s",
                    asked, sites, sites == 1 ? "directory" : "directories");
    }
    save->version.copies = asked > 0 ? asked : (uint32_t)min_u64(DEFAULT_COPIES, sites);
    const struct version *head = catalog_head(tier_catalog(tier));
    if (asked == 0 && head != NULL && head->copies > save->version.copies) {
        handle_warn(tier_handle(tier), "the number of copies falls from %u to %u", head->copies,
                    save->version.copies);
    }
    return CAIRN_OK;
}

/* The parent says which chunks may be referred to, and which infinities are old. A save does not
 * fail for want of that. */
static cairn_status study_parent(struct save *save, cairn_error *error) {
    struct tier *tier = save->tier;
    const struct version *parent = catalog_parent(&save->change.next, &save->version);
    if (parent == NULL) return CAIRN_OK;
    const struct version *own = catalog_version(tier_catalog(tier), parent->number);
    struct tier *source = own != NULL && own->id == parent->id ? tier : save->saver->archive;
    cairn_status status = index_fetch_table(source, parent, &save->parent_table, error);
    const struct layout *layout = &save->saver->plan.layout;
    if (status == CAIRN_OK && !hash_equal(save->parent_table.layout, layout->hash)) {
        status = index_fetch(source, parent, error);
        layout = &tier_index(source)->layout;
    }
    if (status != CAIRN_OK) return status == CAIRN_DAMAGED ? CAIRN_OK : status;
    if (save->parent_table.record_count == layout->count) save->parent_layout = layout;

    size_t slot = (size_t)tier_group(tier)->rank;
    /* Older segments are referred to only if they need no copying, which rot in them would fail. */
    bool may_refer = parent->has_data && parent->copies >= save->version.copies &&
                     save->change.steady && !tier_met_damage(tier) &&
                     tier_options(tier)->reuse != CAIRN_REUSE_NEVER;
    if (may_refer && slot < save->parent_table.slots &&
        save->parent_table.bundles[slot].count > 0) {
        save->job.parent_segment = save->parent_table.bundles[slot].files[0];
        save->job.parent_iteration = parent->iteration;
    }
    return CAIRN_OK;
}

void save_agree(struct save *save) {
    save->status =
        handle_agree_on_call(tier_handle(save->tier), save->status, save->call, &save->error);
    save->agreed = save->status == CAIRN_OK;
}

/* The plan comes before the lock, so that bad input creates nothing. */
void save_prepare(struct save *save) {
    if (!save->agreed) return;
    struct tier *tier = save->tier;
    cairn_error *error = &save->error;
    const struct catalog *archive = archive_resumed_from(save->saver);
    if (archive != NULL) save->change.store = archive->store;

    cairn_status status = plan_layout(tier_group(tier), &save->saver->plan, save->state, error);
    if (status == CAIRN_OK) status = change_begin(save->saver->committer, &save->change, error);
    if (status == CAIRN_OK) {
        status = choose_parent(save, error);
        if (status == CAIRN_OK) status = choose_copies(save, error);
        status = group_vote(tier_group(tier), status, error);
    }
    if (status == CAIRN_OK) status = study_parent(save, error);
    save->prepared = status == CAIRN_OK;
    save->status = status;
}

void save_write(struct save *save) {
    if (!save->prepared) return;
    struct tier *tier = save->tier;
    cairn_error *error = &save->error;
    struct write_job *job = &save->job;
    job->handle = tier_handle(tier);
    job->volume = tier_home(tier);
    job->store = tier_catalog(tier)->store;
    job->workload = &save->workload;
    job->save_id = save->change.save_id;
    job->iteration = save->iteration;
    job->device = save->events.device;

    uint32_t rank = (uint32_t)tier_group(tier)->rank;
    cairn_status status =
        workload_find(&save->workload, &save->saver->plan.layout, save->state, rank, error);
    if (status == CAIRN_OK) status = stream_events_wait(&save->events, error);
    if (status == CAIRN_OK && save->snapshot)
        status = snapshot_take(job, &save->saver->snapshot, error);
    if (status == CAIRN_OK) status = write_segments(job, error);
    /* A leader syncs before it publishes, but may do so from another host. */
    if (status == CAIRN_OK && !tier_leads_home(tier) && job->bundle.size > 0) {
        status = volume_sync(job->volume, "", error);
    }
    save->status = status;
}

static cairn_status commit(struct save *save, cairn_error *error) {
    struct tier *tier = save->tier;
    struct catalog *next = &save->change.next;
    cairn_status status = save_index(save, &save->saver->plan, error);
    tier_note_damage(tier, status == CAIRN_DAMAGED);
    if (status != CAIRN_OK) return status;
    if (retention_lacks_metric(&next->retention, next)) {
        handle_warn(tier_handle(tier),
                    "retention is to keep the best by %s, but no version has that metric",
                    next->retention.best_metric);
    }
    status = retention_apply(&next->retention, next, error);
    status = change_commit(&save->change, status, error);
    if (status != CAIRN_OK) return status;
    save->saver->last_id = save->version.id;
    committer_continue_from(save->saver->committer, catalog_head(tier_catalog(tier)));
    return CAIRN_OK;
}

/* After a failure, a layout that this save brought is of no use to any version. */
static void withdraw_layout(const struct save *save) {
    for (size_t i = 0; i < buffer_count(&save->new_layouts, struct volume *); i++) {
        for (uint32_t twin = 0; twin < TWINS && !save->change.may_be_published; twin++) {
            volume_remove(buffer_items(&save->new_layouts, struct volume *)[i],
                          file_name(version_layout(&save->version, twin)).text);
        }
    }
}

static void explain(const struct save *save, cairn_error *error) {
    const struct version *head = catalog_head(tier_catalog(save->tier));
    if (!save->agreed) {
        error_prefix(error, "cannot save: ");
        return;
    }
    error_prefix(error, "cannot save iteration %" PRIu64 ": ", save->iteration);
    if (save->prepared && head != NULL &&
        (error->status == CAIRN_NO_SPACE || error->status == CAIRN_IO)) {
        error_append(error, "; iteration %" PRIu64 " is intact", head->iteration);
    }
}

cairn_status save_commit(struct save *save, cairn_error *error) {
    *error = save->error;
    cairn_status status = save->prepared ? commit(save, error) : save->status;
    if (status != CAIRN_OK) {
        if (save->prepared) withdraw_layout(save);
        explain(save, error);
    }
    change_end(&save->change);
    buffer_free(&save->new_layouts);
    table_clear(&save->table);
    table_clear(&save->parent_table);
    buffer_free(&save->job.bundle);
    workload_free(&save->workload);
    stream_events_free(&save->events);
    buffer_free(&save->annotations);
    return status;
}
