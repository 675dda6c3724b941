/* The public functions that edit a history, and that verify, repair and archive a store. */
#include "call.h"
#include "history/retention.h"
#include "operations/archiving.h"
#include "operations/drain.h"
#include "operations/dropping.h"
#include "operations/edit.h"
#include "operations/health.h"
#include "operations/prune.h"

/* Parse the selector, and agree on the call. `status` is that of checking its other arguments. */
static cairn_status agree_on(cairn_store *store, cairn_status status, struct hash call,
                             const char *text, struct selector *selector, cairn_error *error) {
    if (status == CAIRN_OK) status = selector_parse(text, selector, error);
    return handle_agree_on_call(store->handle, status, digest_text(call, text), error);
}

cairn_status cairn_tag(cairn_store *store, const char *selector, const char *tag, bool move,
                       cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;
    struct selector parsed;
    struct hash call = digest_number(digest_text(digest_of("tag"), tag), move);
    status = agree_on(store, check_tag(tag, error), call, selector, &parsed, error);
    if (status == CAIRN_OK) status = edit_tag(store, &parsed, tag, move, error);
    return call_end(status, error);
}

cairn_status cairn_untag(cairn_store *store, const char *tag, cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;
    struct hash call = digest_text(digest_of("untag"), tag);
    status = handle_agree_on_call(store->handle, check_tag(tag, error), call, error);
    if (status == CAIRN_OK) status = edit_untag(store, tag, error);
    return call_end(status, error);
}

cairn_status cairn_note(cairn_store *store, const char *selector, const char *note,
                        cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;
    struct selector parsed;
    struct hash call = digest_text(digest_of("note"), note);
    status = agree_on(store, check_note(note, error), call, selector, &parsed, error);
    if (status == CAIRN_OK) status = edit_note(store, &parsed, note, error);
    return call_end(status, error);
}

cairn_status cairn_annotate(cairn_store *store, const char *selector, const char *note,
                            cairn_error *error) {
    return cairn_note(store, selector, note, error);
}

cairn_status cairn_set_metrics(cairn_store *store, const char *selector,
                               const cairn_metric *metrics, size_t count, cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;
    struct selector parsed;
    status = agree_on(store, check_metrics(metrics, count, error), digest_of("metrics"), selector,
                      &parsed, error);
    if (status == CAIRN_OK) status = edit_metrics(store, &parsed, metrics, count, error);
    return call_end(status, error);
}

cairn_status cairn_set_rules(cairn_store *store, const char *rules, cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;
    struct rules parsed = {0};
    if (rules != NULL) status = rules_parse(&parsed, rules, error);
    rules_clear(&parsed);
    status =
        handle_agree_on_call(store->handle, status, digest_text(digest_of("rules"), rules), error);
    if (status == CAIRN_OK) status = edit_rules(store, rules, error);
    return call_end(status, error);
}

cairn_status cairn_prune(cairn_store *store, const cairn_prune_options *options,
                         cairn_verdicts **verdicts, cairn_error *error) {
    error = CALL_ERROR(error);
    if (verdicts != NULL) *verdicts = NULL;
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;

    cairn_prune_options own;
    cairn_retention retention;
    status = TAKE(cairn_prune_options, &own, options, error);
    if (status == CAIRN_OK) status = take_retention(&own.retention, &retention, error);
    struct hash call = digest_retention(digest_of("prune"), own.retention);
    call = digest_number(digest_number(call, own.remember), own.dry_run);
    cairn_verdicts *result = NULL;
    status = handle_agree_on_call(store->handle, status, call, error);
    if (status == CAIRN_OK) status = prune(store, &own, &result, error);
    if (verdicts != NULL) *verdicts = result;
    if (verdicts == NULL) cairn_free(result);
    return call_end(status, error);
}

cairn_status cairn_drop(cairn_store *store, const char *selector, const cairn_drop_options *options,
                        cairn_verdicts **verdicts, cairn_error *error) {
    error = CALL_ERROR(error);
    if (verdicts != NULL) *verdicts = NULL;
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;

    cairn_drop_options own;
    struct selector parsed;
    status = TAKE(cairn_drop_options, &own, options, error);
    if (status == CAIRN_OK) status = require(selector, "selector", error);
    struct hash call = digest_number(digest_number(digest_of("drop"), own.branch), own.dry_run);
    cairn_verdicts *result = NULL;
    status = agree_on(store, status, call, selector, &parsed, error);
    if (status == CAIRN_OK) status = drop_selected(store, &parsed, &own, &result, error);
    if (verdicts != NULL) *verdicts = result;
    if (verdicts == NULL) cairn_free(result);
    return call_end(status, error);
}

static cairn_status hand_over(cairn_health *result, cairn_health **health, cairn_status status,
                              cairn_error *error) {
    if (health != NULL) *health = result;
    if (health == NULL) cairn_free(result);
    return call_end(status, error);
}

cairn_status cairn_verify(cairn_store *store, const char *selector, cairn_health **health,
                          cairn_error *error) {
    error = CALL_ERROR(error);
    struct selector parsed;
    cairn_health *result = NULL;
    cairn_status status = begin_collective(store, error);
    if (status == CAIRN_OK)
        status = agree_on(store, status, digest_of("verify"), selector, &parsed, error);
    if (status == CAIRN_OK) {
        status = health_verify(store, selector != NULL ? &parsed : NULL, &result, error);
    }
    return hand_over(result, health, status, error);
}

cairn_status cairn_repair(cairn_store *store, const char *keep, cairn_health **health,
                          cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_health *result = NULL;
    cairn_status status = begin_collective(store, error);
    if (status == CAIRN_OK)
        status = handle_agree_on_call(store->handle, status, digest_of("repair"), error);
    if (status == CAIRN_OK) status = health_repair(store, keep, &result, error);
    return hand_over(result, health, status, error);
}

static cairn_status check_directory_names(cairn_names names, cairn_error *error) {
    cairn_status status = names.count > 0 ? require(names.items, "leaving", error) : CAIRN_OK;
    for (size_t i = 0; i < names.count && status == CAIRN_OK; i++) {
        status = require(names.items[i], "leaving[i]", error);
    }
    return status;
}

cairn_status cairn_drain(cairn_store *store, const char *const *leaving, size_t count,
                         cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;
    cairn_names names = {count, leaving};
    status = handle_agree_on_call(store->handle, check_directory_names(names, error),
                                  digest_of("drain"), error);
    if (status == CAIRN_OK) status = drain_directories(store, names, error);
    return call_end(status, error);
}

cairn_status cairn_archive(cairn_store *store, const char *selector, const char *path,
                           cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;
    struct selector parsed;
    if (handle_group(store->handle)->rank == 0) status = require(path, "path", error);
    status = agree_on(store, status, digest_of("archive"), selector, &parsed, error);
    if (status == CAIRN_OK) {
        status = archiving_copy(store, selector != NULL ? &parsed : NULL, path, error);
    }
    return call_end(status, error);
}
