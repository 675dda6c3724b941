/* The public functions that ask about a store and change nothing. */
#include "call.h"
#include "operations/query.h"
#include "operations/results.h"

cairn_status cairn_log(cairn_store *store, const cairn_log_options *options,
                       cairn_history **history, cairn_error *error) {
    cairn_error spare;
    error = call_error(error, &spare);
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

cairn_status cairn_describe(cairn_store *store, cairn_store_info **info, cairn_error *error) {
    cairn_error spare;
    error = call_error(error, &spare);
    if (info != NULL) *info = NULL;
    cairn_status status = begin_local(store, error);
    if (status == CAIRN_OK) status = require(info, "info", error);
    return status == CAIRN_OK ? describe_store(store, info, error) : status;
}

static cairn_status canonicalise(cairn_store *store, const char *name,
                                 const cairn_load_options *options, char **canonical,
                                 cairn_error *error) {
    struct rules renames = {0};
    const struct rules no_rules = {0};
    const struct rules *table = &no_rules;
    cairn_status status = options->exact ? CAIRN_OK : store_rules(store, &table, error);
    if (status == CAIRN_OK && options->renames != NULL) {
        status = rules_parse(&renames, options->renames, error);
    }
    if (status == CAIRN_OK) {
        name = rules_rename(&renames, table, name, &renames.arena);
        if (name != NULL) name = rules_apply(table, name, &renames.arena);
        if (name != NULL) *canonical = result_new(strlen(name) + 1);
        if (name != NULL && *canonical != NULL) memcpy(*canonical, name, strlen(name) + 1);
        status = result_status(*canonical, error);
    }
    rules_clear(&renames);
    return status;
}

cairn_status cairn_canonical_name(cairn_store *store, const char *name,
                                  const cairn_load_options *options, char **canonical,
                                  cairn_error *error) {
    cairn_error spare;
    error = call_error(error, &spare);
    if (canonical != NULL) *canonical = NULL;
    cairn_load_options own;
    cairn_status status = begin_local(store, error);
    if (status == CAIRN_OK) status = require(name, "name", error);
    if (status == CAIRN_OK) status = require(canonical, "canonical", error);
    if (status == CAIRN_OK) status = TAKE(cairn_load_options, &own, options, error);
    return status == CAIRN_OK ? canonicalise(store, name, &own, canonical, error) : status;
}

cairn_status cairn_refresh(cairn_store *store, cairn_error *error) {
    cairn_error spare;
    error = call_error(error, &spare);
    cairn_status status = begin_collective(store, error);
    if (status == CAIRN_OK)
        status = store_agree_on_call(store, status, digest_of("refresh"), error);
    if (status == CAIRN_OK) status = survey_read(store, error);
    return call_end(status, error);
}

enum question { INSPECT, TRACE, FIRST_BAD };

/* `subject` is a selector or a name. */
static cairn_status ask(cairn_store *store, enum question question, const char *subject,
                        cairn_listing **listing, cairn_error *error) {
    cairn_error spare;
    error = call_error(error, &spare);
    if (listing != NULL) *listing = NULL;
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;

    struct selector selector;
    status = require(listing, "listing", error);
    if (status == CAIRN_OK && question == INSPECT)
        status = selector_parse(subject, &selector, error);
    if (status == CAIRN_OK && question == TRACE) status = require(subject, "name", error);
    struct hash call = digest_text(digest_number(digest_of("ask"), question), subject);
    status = store_agree_on_call(store, status, call, error);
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
