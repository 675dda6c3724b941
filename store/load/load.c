#include "load/load.h"

#include <stdlib.h>

#include "base/result.h"
#include "load/fetch.h"
#include "load/partial_check.h"
#include "model/thinning.h"
#include "sites/index.h"

cairn_status load_begin(struct load *load, struct committer *committer, cairn_state *state,
                        const cairn_load_options *options, cairn_error *error) {
    *load = (struct load){.committer = committer,
                          .touched = calloc(state_count(state) + 1, sizeof(bool))};
    load->request = (struct bind_request){state, &load->wanted, options, .touched = load->touched};
    cairn_status status = load->touched != NULL ? CAIRN_OK : fail_memory(error);
    if (status == CAIRN_OK && options->renames != NULL) {
        load->request.naming.renames = &load->renames;
        status = rules_parse(&load->renames, options->renames, error);
    }
    if (status == CAIRN_OK) status = stream_events_record(&load->events, state, error);
    struct group *group = tier_group(committer_tier(committer));
    return keep_failure(status, wanted_names_gather(group, status, state, &load->wanted, error));
}

struct name_list {
    struct arena *arena;
    const char **items;
    size_t count;
};

static struct name_list list_begin(struct arena *arena, size_t most) {
    return (struct name_list){arena, arena_new(arena, const char *, most), 0};
}

static void list_add(struct name_list *list, bool condition, const char *name) {
    if (condition && list->items != NULL)
        list->items[list->count++] = arena_string(list->arena, name);
}

static void list_names(cairn_report *report, const struct wanted_names *wanted,
                       const struct binding *binding, const struct index *index) {
    const struct layout *layout = &index->layout;
    struct arena *arena = result_arena(report);
    struct name_list missing = list_begin(arena, wanted->count);
    struct name_list cast = list_begin(arena, wanted->count);
    struct name_list skipped = list_begin(arena, wanted->count);
    struct name_list unused = list_begin(arena, layout->count);
    bool *used = arena_new(arena, bool, layout->count);
    if (used == NULL) return;
    for (size_t i = 0; i < wanted->count; i++) {
        const struct name_use *use = &buffer_items(&binding->uses, struct name_use)[i];
        list_add(&missing, binding->matches[i] == NULL, wanted->names[i]);
        list_add(&cast, use->cast > 0, wanted->names[i]);
        list_add(&skipped, use->skipped > 0, wanted->names[i]);
        if (binding->matches[i] != NULL) used[binding->matches[i] - layout->tensors] = true;
    }
    for (size_t t = 0; t < layout->count; t++) {
        bool is_gone = index->table.is_thinned && tensor_is_extra(layout, &layout->tensors[t]);
        list_add(&unused, !used[t] && !is_gone, layout->tensors[t].spec.name);
    }
    report->missing = (cairn_names){missing.count, missing.items};
    report->cast = (cairn_names){cast.count, cast.items};
    report->skipped = (cairn_names){skipped.count, skipped.items};
    report->unused = (cairn_names){unused.count, unused.items};
}

cairn_status load_begin_report(struct load *load, const struct tier *source,
                               const struct version *version, cairn_error *error) {
    result_free(load->report);
    cairn_report *report = load->report = result_new(sizeof *report);
    if (report == NULL) return fail_memory(error);
    report->version = version->number;
    report->id = arena_string(result_arena(report), id_text(version->id).text);
    report->iteration = version->iteration;
    report->ranks = (int)version->ranks;
    report->from_archive = source != committer_tier(load->committer);
    if (load->attempt != NULL)
        report->fallback = arena_string(result_arena(report), attempt_explanation(load->attempt));
    return result_arena(report)->failed ? fail_memory(error) : CAIRN_OK;
}

/* The report is made before any buffer changes, so that nothing can fail after the last has. */
static cairn_status bind_version(struct load *load, struct tier *source,
                                 const struct version *version, struct binding *binding,
                                 cairn_error *error) {
    static const struct rules no_rules;
    struct bind_request *request = &load->request;
    cairn_status status = load_begin_report(load, source, version, error);
    request->naming.table = &no_rules;
    if (status == CAIRN_OK && !request->options->exact) {
        status = tier_rules(committer_tier(load->committer), &request->naming.table, error);
    }
    status = group_vote(tier_group(source), status, error);
    if (status == CAIRN_OK) status = index_fetch(source, version, error);
    if (status == CAIRN_OK) {
        bool may_pass_over = load->attempt != NULL && selector_chooses(load->attempt->selector);
        status = partial_check(source, tier_catalog(committer_tier(load->committer)), version,
                               request, may_pass_over, error);
    }
    if (status == CAIRN_OK) status = bind_state(source, request, binding, error);
    if (status != CAIRN_OK) return status;
    list_names(load->report, &load->wanted, binding, tier_index(source));
    status = result_arena(load->report)->failed ? fail_memory(error) : CAIRN_OK;
    return group_vote(tier_group(source), status, error);
}

static void unite(void *context, uint8_t *total, const uint8_t *part, size_t size) {
    (void)context;
    for (size_t i = 0; i < size; i++) total[i] |= part[i];
}

/* List the names whose targets have `changed` on some rank. */
static cairn_status report_changes(struct load *load, struct tier *source,
                                   const struct binding *binding, bool *changed,
                                   cairn_error *error) {
    bool was_interrupted = handle_update_memory(tier_handle(source))->was_interrupted;
    const struct wanted_names *wanted = &load->wanted;
    struct buffer by_name = {0};
    for (size_t i = 0; i < wanted->count; i++) put_u8(&by_name, false);
    for (size_t i = 0; i < binding->count && !by_name.failed; i++) {
        const struct entry *entry = binding->targets[i].entry;
        /* Targets are in the order of their addresses, so what covers one comes before it. */
        if (binding->targets[i].covered) changed[i] = changed[i - 1];
        by_name.data[wanted->of_entry[entry - state_entries(load->request.state)]] |=
            !entry->spec.is_value && (changed[i] || was_interrupted);
    }
    struct name_list names = list_begin(result_arena(load->report), wanted->count);
    cairn_status status = group_reduce(tier_group(source), CAIRN_OK, &by_name, unite, NULL, error);
    for (size_t i = 0; i < wanted->count && status == CAIRN_OK; i++)
        list_add(&names, by_name.data[i], wanted->names[i]);
    load->report->changed = (cairn_names){names.count, names.items};
    buffer_free(&by_name);
    if (status != CAIRN_OK) return status;
    return group_vote(tier_group(source), result_status(load->report, error), error);
}

/* After an update that failed half way, nothing is known about what has changed. */
static cairn_status update_targets(struct load *load, struct fetch_request *fetching,
                                   cairn_error *error) {
    struct tier *source = fetching->tier;
    bool *changed = fetching->changed = calloc(fetching->binding->count + 1, sizeof(bool));
    cairn_status status = changed != NULL ? CAIRN_OK : fail_memory(error);
    status = keep_failure(status, group_vote(tier_group(source), status, error));
    if (status == CAIRN_OK) status = fetch_targets(fetching, error);
    if (status == CAIRN_OK)
        status = report_changes(load, source, fetching->binding, changed, error);
    if (fetching->buffers_changed)
        handle_update_memory(tier_handle(source))->was_interrupted = status != CAIRN_OK;
    free(changed);
    return status;
}

cairn_status load_version(void *context, struct tier *source, const struct version *version,
                          cairn_error *error) {
    struct load *load = context;
    struct binding binding = {0};
    struct fetch_request fetching = {source, version, &binding, &load->events,
                                     .checks_copies = !load->request.options->peek};
    cairn_status status = bind_version(load, source, version, &binding, error);
    if (status == CAIRN_OK) {
        status = load->request.options->update ? update_targets(load, &fetching, error)
                                               : fetch_targets(&fetching, error);
    }
    if (status == CAIRN_OK) binding_keep_values(&binding);
    if (status == CAIRN_OK && !load->request.options->peek)
        committer_continue_from(load->committer, version);

    load->buffers_changed |= fetching.buffers_changed;
    for (size_t i = 0; fetching.buffers_changed && i < binding.count; i++) {
        const struct entry *entry = binding.targets[i].entry;
        load->touched[entry - state_entries(load->request.state)] |= !entry->spec.is_value;
    }
    binding_free(&binding);
    if (status != CAIRN_OK) {
        error_prefix(error, "cannot load %s: ", version_text(version).text);
    }
    return status;
}

void load_end(struct load *load, cairn_status status, cairn_report **report, cairn_error *error) {
    bool tells_fallback =
        status == CAIRN_MISMATCH && load->report != NULL && load->report->fallback != NULL;
    if (report != NULL && (status == CAIRN_OK || tells_fallback)) {
        *report = load->report;
    } else {
        result_free(load->report);
    }
    if (status != CAIRN_OK && load->buffers_changed) {
        error->buffers_changed = true;
        /* A caller that only looks has no use for what its buffers held before. */
        if (!load->request.options->peek) error_append(error, "; the state's buffers have changed");
    }
    stream_events_free(&load->events);
    rules_clear(&load->renames);
    wanted_names_free(&load->wanted);
    free(load->touched);
}

/* The directories that cannot be seen may have gone on without these. */
static void warn_if_stale(struct tier *tier) {
    const struct version *head = catalog_head(tier_catalog(tier));
    size_t absent = tier_catalog(tier)->directory_count - tier_listed_count(tier);
    if (head == NULL || absent < head->copies) return;
    handle_warn(tier_handle(tier),
                "%zu of the store's %zu directories cannot be seen, so its history may be stale",
                absent, tier_catalog(tier)->directory_count);
}

cairn_status load_selected(struct committer *committer, struct archive *archive,
                           const struct selector *selector, cairn_state *state,
                           const cairn_load_options *options, cairn_report **report,
                           cairn_error *error) {
    struct tier *tier = committer_tier(committer);
    struct load load;
    struct attempt attempt = {selector, true, load_version, &load,
                              .has_changed_buffers = &load.buffers_changed};
    cairn_status status = load_begin(&load, committer, state, options, error);
    load.attempt = &attempt;
    if (status == CAIRN_OK) status = attempt_selected(tier, archive, &attempt, error);
    if (status == CAIRN_OK && selector->kind == SELECT_LATEST && archive_tier(archive) == NULL)
        warn_if_stale(tier);
    /* Of two jobs that both start afresh, only one may go on. */
    if (status == CAIRN_EMPTY && !options->peek) committer_continue_from(committer, NULL);
    load_end(&load, status, report, error);
    return status;
}
