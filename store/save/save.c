#include "save/save.h"

#include <inttypes.h>

#include "archive/backlog.h"
#include "base/digest.h"
#include "base/numbers.h"
#include "history/catalog_encoding.h"
#include "history/partial.h"
#include "history/retention.h"
#include "history/selector.h"
#include "redundancy/scrub.h"
#include "save/ancestors.h"
#include "save/extra_slot.h"
#include "save/parent.h"
#include "save/save_index.h"
#include "save/snapshot.h"
#include "save/write.h"

enum { DEFAULT_COPIES = 2, SCRUB_EVERY = 8 };

struct saver {
    struct committer *committer;
    struct archive *archive;
    struct plan plan;
    struct snapshot_memory snapshot;
    uint64_t last_id;
    uint64_t referring_saves; /* Those with several copies that referred to older segments. */
    bool ran_out_of_space;    /* In the last save. */
};

struct saver *saver_new(struct committer *committer, struct archive *archive) {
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
    snapshot_memory_free(&saver->snapshot);
    free(saver);
}

cairn_status saver_warm_up(struct saver *saver, cairn_status status, const cairn_state *state,
                           cairn_error *error) {
    struct handle *handle = tier_handle(committer_tier(saver->committer));
    struct group *group = handle_group(handle);
    status = handle_agree_on_call(handle, status, digest_of("prepare"), error);
    if (status == CAIRN_OK) status = plan_layout(group, &saver->plan, state, error);
    if (status != CAIRN_OK) return status;

    struct stream_events events = {0};
    struct workload workload = {0};
    status = stream_events_record(&events, state, error);
    if (status == CAIRN_OK) {
        status = workload_find(&workload, &saver->plan.layout, state, (uint32_t)group->rank, error);
    }
    struct write_job job = {.handle = handle, .workload = &workload, .device = events.device};
    if (status == CAIRN_OK) status = snapshot_prepare(&job, &saver->snapshot, error);
    workload_free(&workload);
    stream_events_free(&events);
    return group_vote(group, status, error);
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
    put_text(&save->annotations, handle_host(tier_handle(save->tier))->name);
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
    save->version.partial = options->partial;
    save->version.detached = save->detached = options->detached;
    if (options->detached)
        save->change = (struct change){
            .kind = CHANGE_DETACHED, .ignores_head = true, .may_pass = true, .needs_all = true};
    save->call = digest_number(digest_number(save->call, options->partial), options->detached);
    if (status != CAIRN_OK) save->error = *error;
    if (save->status == CAIRN_OK) save->status = encode_annotations(save, options, &save->error);
    if (save->status == CAIRN_OK)
        save->status = stream_events_record(&save->events, state, &save->error);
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

/* Local. A state that has only the names to thin to is a thinned one. Were it to count as full,
 * retention would delete the last version that a job can resume from. */
static void notice_partial(struct save *save, const char *thin_to) {
    const struct plan *plan = &save->saver->plan;
    const struct catalog *next = &save->change.next;
    const struct version *full = catalog_version(next, save->version.parent);
    if (full != NULL && version_is_partial(next, full)) full = catalog_full_before(next, full);
    if (plan->layout.has_extra_slots || full == NULL || full->thinning != plan->thinning) return;
    save->version.partial = true;
    handle_warn(tier_handle(save->tier),
                "saving iteration %" PRIu64 " as partial: it has only \"%.200s\", and %s has more",
                save->iteration, thin_to, version_text(full).text);
}

/* Local. A version is divided for whichever tier may thin it. */
static cairn_status divide_for_thinning(struct save *save, cairn_error *error) {
    const cairn_retention *policies = save->change.next.retention;
    const char *thin_to =
        policies[policies[OWN_TIER].thin_to != NULL ? OWN_TIER : OTHER_TIER].thin_to;
    struct plan *plan = &save->saver->plan;
    const struct rules *rules = NULL;
    cairn_status status = thin_to != NULL ? tier_rules(save->tier, &rules, error) : CAIRN_OK;
    if (status == CAIRN_OK) status = plan_divide(plan, thin_to, rules, error);
    if (status != CAIRN_OK || thin_to == NULL || save->version.partial) return status;
    if (plan->has_thin_names) {
        notice_partial(save, thin_to);
    } else {
        handle_warn(tier_handle(save->tier),
                    "retention is to thin versions to \"%.200s\", but the state has no such name",
                    thin_to);
    }
    return status;
}

/* Local. */
static void begin_jobs(struct save *save) {
    struct tier *tier = save->tier;
    for (int i = 0; i < SLOTS_OF_RANK; i++) {
        struct write_job *job = &save->jobs[i];
        job->handle = tier_handle(tier);
        job->volume = tier_home(tier);
        job->store = tier_catalog(tier)->store;
        job->workload = &save->workload;
        job->save_id = save->change.save_id;
        job->iteration = save->iteration;
        job->slot = (uint32_t)(tier_group(tier)->rank + i * tier_group(tier)->size);
        job->device = save->events.device;
    }
}

void save_agree(struct save *save) {
    save->status =
        handle_agree_on_call(tier_handle(save->tier), save->status, save->call, &save->error);
    save->agreed = save->status == CAIRN_OK;
}

/* The claim is made while the data is written, and awaited before the commit. */
static cairn_status enter_term(struct save *save, cairn_error *error) {
    struct catalog *next = &save->change.next;
    save->claims = change_enter_term(&save->change);
    cairn_status status = group_vote(tier_group(save->tier),
                                     next->arena.failed ? fail_memory(error) : CAIRN_OK, error);
    if (status != CAIRN_OK || !save->claims) return status;
    return archive_begin_claim(save->saver->archive, next, save->version.parent, error);
}

/* Beginning the change puts a catalog into each new directory, so refusals come first. */
static cairn_status begin_change(struct save *save, cairn_error *error) {
    struct committer *committer = save->saver->committer;
    cairn_status status = change_lock(committer, &save->change, error);
    if (status != CAIRN_OK) return status;
    status = parent_check(save, error);
    if (status == CAIRN_OK) status = choose_copies(save, error);
    status = group_vote(tier_group(save->tier), status, error);
    return status == CAIRN_OK ? change_begin(committer, &save->change, error) : status;
}

/* The plan comes before the lock, so that bad input creates nothing. */
void save_prepare(struct save *save) {
    if (!save->agreed) return;
    struct tier *tier = save->tier;
    cairn_error *error = &save->error;
    cairn_status status = plan_layout(tier_group(tier), &save->saver->plan, save->state, error);
    if (status == CAIRN_OK) status = archive_poll(save->saver->archive, error);
    if (status == CAIRN_OK) status = begin_change(save, error);
    if (status == CAIRN_OK && save->change.next.reads_archive && !save->detached)
        status = backlog_make_room(&save->change, save->saver->ran_out_of_space, error);
    /* Again, since the change may have lost a race and gone on from another catalog. */
    if (status == CAIRN_OK) status = parent_choose(save, error);
    if (status == CAIRN_OK)
        status = group_vote(tier_group(tier), divide_for_thinning(save, error), error);
    if (status == CAIRN_OK) {
        begin_jobs(save);
        status = ancestors_study(save, &save->saver->plan.layout,
                                 archive_tier(save->saver->archive), error);
    }
    if (status == CAIRN_OK && !save->detached) status = enter_term(save, error);
    save->prepared = status == CAIRN_OK;
    save->status = status;
}

void save_write(struct save *save) {
    if (!save->prepared) return;
    struct tier *tier = save->tier;
    cairn_error *error = &save->error;
    struct layout *layout = &save->saver->plan.layout;
    struct write_job *job = &save->jobs[OWN_SLOT];
    struct write_job *extra = &save->jobs[EXTRA_SLOT];
    cairn_status status = workload_find(&save->workload, layout, save->state, job->slot, error);
    if (status == CAIRN_OK) status = stream_events_wait(&save->events, error);
    if (status == CAIRN_OK && save->snapshot)
        status = snapshot_take(job, &save->saver->snapshot, error);
    if (status == CAIRN_OK) {
        status = layout->has_extra_slots ? write_both_slots(layout, job, extra, error)
                                         : write_segments(job, error);
    }
    /* A leader syncs before it publishes, but may do so from another host. */
    if (status == CAIRN_OK && !tier_leads_home(tier) && job->bundle.size + extra->bundle.size > 0) {
        status = volume_sync(job->volume, "", error);
    }
    save->status = status;
}

/* A detached version takes a number too, and then the next one takes its turn. */
static bool is_due(const struct catalog *catalog, const struct version *version, uint64_t every) {
    if (every == 0 || version->detached) return every > 0;
    for (uint64_t number = version->number; number % every != 0; number--) {
        const struct version *before = catalog_version(catalog, number - 1);
        if (before == NULL || !before->detached) return false;
    }
    return true;
}

/* Local. */
static cairn_status apply_retention(struct save *save, cairn_error *error) {
    struct catalog *next = &save->change.next;
    const cairn_retention *retention = &next->retention[OWN_TIER];
    bool due = is_due(next, &save->version, tier_options(save->tier)->archive_every);
    archive_amend(save->saver->archive, next, due ? save->version.number : 0);
    if (save->detached) return CAIRN_OK;
    if (retention_lacks_metric(retention, next)) {
        handle_warn(tier_handle(save->tier),
                    "retention is to keep the best by %s, but no version has that metric",
                    retention->best_metric);
    }
    return retention_apply(retention, next, error);
}

/* After a lost race. The winner may have built on an earlier attempt of this very save. */
static cairn_status add_again(struct save *save, cairn_error *error) {
    const struct catalog *next = &save->change.next;
    const struct version *own = catalog_find(next, save->version.id);
    if (own != NULL) {
        save->version.number = own->number;
        return CAIRN_OK;
    }
    cairn_status status = parent_find_again(save, error);
    if (status != CAIRN_OK) return status;
    if (!ancestors_are_kept(save, next)) {
        return fail(error, CAIRN_CONFLICT,
                    "another writer has pruned the version that this save builds on; save again");
    }
    if (!save->detached) (void)change_enter_term(&save->change);
    return save_add_to_catalog(save, error);
}

static cairn_status commit_until_settled(struct save *save, cairn_error *error) {
    cairn_status status = change_commit(&save->change, apply_retention(save, error), error);
    while (change_repeat(&save->change, &status, error)) {
        status = add_again(save, error);
        if (status == CAIRN_OK) status = apply_retention(save, error);
        status = change_commit(&save->change, status, error);
    }
    return status;
}

/* A job's first save that refers to older segments is due too, since a job may be short. */
static cairn_status scrub_if_due(struct save *save, cairn_error *error) {
    if (!save->version.refers || save->version.copies == 1) return CAIRN_OK;
    if (save->saver->referring_saves++ % SCRUB_EVERY != 0) return CAIRN_OK;
    struct inventory damaged = {0};
    uint64_t copied = 0;
    cairn_status status = scrub_referred(save->tier, &save->version, &save->table, &damaged, error);
    if (status == CAIRN_OK && inventory_all(&damaged).count > 0)
        status = change_restore(&save->change, &damaged, &copied, error);
    inventory_free(&damaged);
    return status;
}

static cairn_status commit(struct save *save, cairn_error *error) {
    struct saver *saver = save->saver;
    cairn_status status = save_index(save, &saver->plan, error);
    if (status == CAIRN_OK) status = scrub_if_due(save, error);
    tier_note_damage(save->tier, status == CAIRN_DAMAGED);
    status = change_blame_race(&save->change, status, error);
    if (status == CAIRN_OK && save->claims)
        status = archive_end_claim(saver->archive, &save->change.next, error);
    if (status != CAIRN_OK) return status;
    status = commit_until_settled(save, error);
    if (status != CAIRN_OK) return status;
    saver->last_id = save->version.id;
    if (save->detached) {
        committer_note_detached(saver->committer, save->version.id);
    } else {
        committer_continue_from(saver->committer, catalog_head(tier_catalog(save->tier)));
    }
    return CAIRN_OK;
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
    if (status != CAIRN_OK) explain(save, error);
    change_end(&save->change);
    save->saver->ran_out_of_space = status == CAIRN_NO_SPACE;
    table_clear(&save->table);
    table_clear(&save->parent_table);
    table_clear(&save->full_table);
    for (size_t i = 0; i < SLOTS_OF_RANK; i++) buffer_free(&save->jobs[i].bundle);
    workload_free(&save->workload);
    stream_events_free(&save->events);
    buffer_free(&save->annotations);
    /* The version is committed, whatever becomes of this. A broken group fails the next call. */
    cairn_error ignored;
    if (status == CAIRN_OK) (void)archive_send(save->saver->archive, &ignored);
    return status;
}
