/* The public function that follows a store. */
#include "operations/follow.h"

#include <stdio.h>

#include "call.h"
#include "history/selector.h"

static cairn_status take_id(const char *text, uint64_t *id, cairn_error *error) {
    if (text == NULL) return CAIRN_OK;
    char spelt[sizeof "id:" + ID_DIGITS + 1];
    struct selector selector;
    (void)snprintf(spelt, sizeof spelt, "id:%s", text);
    if (selector_parse(spelt, &selector, error) != CAIRN_OK) {
        return fail(error, CAIRN_INVALID, "`after` must be NULL or a version's id, not \"%.80s\"",
                    text);
    }
    *id = selector.number;
    return CAIRN_OK;
}

static cairn_status take_options(const cairn_follow_options *options,
                                 struct follow_request *request, cairn_error *error) {
    cairn_follow_options own;
    cairn_status status = TAKE(cairn_follow_options, &own, options, error);
    request->newest = own.newest;
    request->only_full = own.only_full;
    return status == CAIRN_OK ? take_load_options(own.load, &request->load, error) : status;
}

cairn_status cairn_follow(cairn_store *store, const char *after, double timeout, cairn_state *state,
                          const cairn_follow_options *options, cairn_report **report,
                          cairn_error *error) {
    error = CALL_ERROR(error);
    if (report != NULL) *report = NULL;
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;

    struct follow_request request = {.state = state, .timeout = timeout};
    status = require(report, "report", error);
    if (status == CAIRN_OK && !(timeout >= 0))
        status = fail(error, CAIRN_INVALID, "the timeout must be 0 or more");
    if (status == CAIRN_OK) status = take_id(after, &request.after, error);
    if (status == CAIRN_OK) status = take_options(options, &request, error);
    if (status == CAIRN_OK && state != NULL) status = check_state(state, error);
    bool flags[] = {state != NULL, request.newest, request.only_full};
    struct hash call = hash_chain(digest_of("follow"), flags, sizeof flags);
    call = digest_load_options(digest_number(call, request.after), &request.load);
    status = handle_agree_on_call(store->handle, status, call, error);
    if (status == CAIRN_OK) status = follow(store, request, report, error);
    return call_end(status, error);
}
