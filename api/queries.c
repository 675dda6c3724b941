/* The public functions that ask about a store and change nothing. */
#include <stdlib.h>

#include "call.h"
#include "operations/diff.h"
#include "operations/hold.h"
#include "operations/names.h"
#include "operations/query.h"
#include "operations/results.h"
#include "operations/status.h"

cairn_status cairn_log(cairn_store *store, const cairn_log_options *options,
                       cairn_history **history, cairn_error *error) {
    error = CALL_ERROR(error);
    if (history != NULL) *history = NULL;
    cairn_log_options own;
    cairn_status status = begin_local(store, error);
    if (status == CAIRN_OK) status = require(history, "history", error);
    if (status == CAIRN_OK) status = TAKE(cairn_log_options, &own, options, error);
    if (status != CAIRN_OK) return status;
    if (own.metric == NULL && (own.above != NULL || own.below != NULL)) {
        return fail(error, CAIRN_INVALID, "`above` and `below` need a `metric`");
    }
    return describe_history(store, &own, history, error);
}

cairn_status cairn_last_saved(cairn_store *store, cairn_version_info **version,
                              cairn_error *error) {
    error = CALL_ERROR(error);
    if (version != NULL) *version = NULL;
    cairn_status status = begin_local(store, error);
    if (status == CAIRN_OK) status = require(version, "version", error);
    return status == CAIRN_OK ? describe_last_saved(store, version, error) : status;
}

cairn_status cairn_describe(cairn_store *store, cairn_store_info **info, cairn_error *error) {
    error = CALL_ERROR(error);
    if (info != NULL) *info = NULL;
    cairn_status status = begin_local(store, error);
    if (status == CAIRN_OK) status = require(info, "info", error);
    return status == CAIRN_OK ? describe_store(store, info, error) : status;
}

cairn_status cairn_canonical_name(cairn_store *store, const char *name,
                                  const cairn_load_options *options, char **canonical,
                                  cairn_error *error) {
    error = CALL_ERROR(error);
    if (canonical != NULL) *canonical = NULL;
    cairn_load_options own;
    cairn_status status = begin_local(store, error);
    if (status == CAIRN_OK) status = require(name, "name", error);
    if (status == CAIRN_OK) status = require(canonical, "canonical", error);
    if (status == CAIRN_OK) status = TAKE(cairn_load_options, &own, options, error);
    return status == CAIRN_OK ? canonical_name(store, name, &own, canonical, error) : status;
}

cairn_status cairn_refresh(cairn_store *store, cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = begin_collective(store, error);
    if (status == CAIRN_OK)
        status = handle_agree_on_call(store->handle, status, digest_of("refresh"), error);
    if (status == CAIRN_OK) status = store_refresh(store, error);
    return call_end(status, error);
}

cairn_status cairn_get_status(cairn_store *store, cairn_store_status **status, cairn_error *error) {
    error = CALL_ERROR(error);
    if (status != NULL) *status = NULL;
    cairn_status outcome = begin_collective(store, error);
    if (outcome != CAIRN_OK) return outcome;
    outcome = handle_agree_on_call(store->handle, require(status, "status", error),
                                   digest_of("status"), error);
    return call_end(outcome == CAIRN_OK ? status_gather(store, status, error) : outcome, error);
}

cairn_status cairn_hold(cairn_store *store, const char *selector, cairn_version_info **version,
                        cairn_error *error) {
    error = CALL_ERROR(error);
    if (version != NULL) *version = NULL;
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;
    struct selector parsed;
    status = require(version, "version", error);
    if (status == CAIRN_OK) status = selector_parse(selector, &parsed, error);
    struct hash call = digest_text(digest_of("hold"), selector != NULL ? selector : "latest");
    status = handle_agree_on_call(store->handle, status, call, error);
    if (status == CAIRN_OK) status = hold_and_describe(store, &parsed, version, error);
    return call_end(status, error);
}

void cairn_release(cairn_store *store, const char *id) {
    cairn_error ignored;
    if (id != NULL && begin_local(store, &ignored) == CAIRN_OK)
        hold_release(store, strtoull(id, NULL, 16));
}

enum question { INSPECT, TRACE, FIRST_BAD };

/* `subject` is a selector or a name. */
static cairn_status ask(cairn_store *store, enum question question, const char *subject,
                        cairn_listing **listing, cairn_error *error) {
    error = CALL_ERROR(error);
    if (listing != NULL) *listing = NULL;
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;

    struct selector selector;
    status = require(listing, "listing", error);
    if (status == CAIRN_OK && question == INSPECT)
        status = selector_parse(subject, &selector, error);
    if (status == CAIRN_OK && question == TRACE) status = require(subject, "name", error);
    struct hash call = digest_text(digest_number(digest_of("ask"), question), subject);
    status = handle_agree_on_call(store->handle, status, call, error);
    if (status != CAIRN_OK) return status;
    if (question == INSPECT)
        return call_end(query_inspect(store, &selector, listing, error), error);
    if (question == TRACE) return call_end(query_trace(store, subject, listing, error), error);
    return call_end(query_first_bad(store, subject, listing, error), error);
}

cairn_status cairn_inspect(cairn_store *store, const char *selector, cairn_listing **listing,
                           cairn_error *error) {
    return ask(store, INSPECT, selector != NULL ? selector : "latest", listing, error);
}

cairn_status cairn_trace(cairn_store *store, const char *name, cairn_listing **listing,
                         cairn_error *error) {
    return ask(store, TRACE, name, listing, error);
}

cairn_status cairn_first_bad(cairn_store *store, const char *name, cairn_listing **listing,
                             cairn_error *error) {
    return ask(store, FIRST_BAD, name, listing, error);
}

cairn_status cairn_diff(cairn_store *store, const char *before, const char *after,
                        const cairn_diff_options *options, cairn_changes **changes,
                        cairn_error *error) {
    error = CALL_ERROR(error);
    if (changes != NULL) *changes = NULL;
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;

    cairn_diff_options own;
    status = TAKE(cairn_diff_options, &own, options, error);
    if (status == CAIRN_OK) status = require(changes, "changes", error);
    struct selector selectors[2];
    if (status == CAIRN_OK) status = selector_parse(before, &selectors[0], error);
    if (status == CAIRN_OK) status = selector_parse(after, &selectors[1], error);
    struct hash call = digest_number(digest_of("diff"), own.measure);
    call = digest_text(call, before != NULL ? before : "latest");
    call = digest_text(call, after != NULL ? after : "latest");
    status = handle_agree_on_call(store->handle, status, call, error);
    if (status == CAIRN_OK)
        status = diff_versions(store, &selectors[0], &selectors[1], own.measure, changes, error);
    return call_end(status, error);
}
