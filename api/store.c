/* The public functions that open and close a store, and that save and load. */
#include "call.h"
#include "load/load.h"
#include "operations/archiving.h"
#include "operations/background_save.h"
#include "operations/rollback.h"

static cairn_status take_group(const cairn_group *group, cairn_group *own, cairn_error *error) {
    cairn_status status = TAKE(cairn_group, own, group, error);
    if (status != CAIRN_OK) return status;
    bool can_talk = own->ranks == 1 || (own->all_gather != NULL && own->exchange != NULL);
    if (own->rank >= 0 && own->rank < own->ranks && own->ranks <= MAX_RANKS && can_talk) {
        return CAIRN_OK;
    }
    return fail(error, CAIRN_INVALID, "the group needs a rank below its size, and both functions");
}

cairn_status cairn_open_group(const cairn_group *group, const char *path,
                              const cairn_options *options, cairn_store **store,
                              cairn_error *error) {
    error = CALL_ERROR(error);
    if (store != NULL) *store = NULL;
    cairn_group table;
    cairn_status status = take_group(group, &table, error);
    if (status != CAIRN_OK) {
        if (table.release != NULL) table.release(table.context);
        return status;
    }
    cairn_options own;
    cairn_retention retention;
    cairn_retention archive_retention;
    status = TAKE(cairn_options, &own, options, error);
    if (status == CAIRN_OK) status = take_retention(&own.retention, &retention, error);
    if (status == CAIRN_OK)
        status = take_retention(&own.archive_retention, &archive_retention, error);
    if (status == CAIRN_OK) status = require(store, "store", error);
    return call_end(store_open(status, &table, path, &own, store, error), error);
}

cairn_status cairn_open(const char *path, const cairn_options *options, cairn_store **store,
                        cairn_error *error) {
    cairn_group alone = group_alone();
    return cairn_open_group(&alone, path, options, store, error);
}

cairn_status cairn_close(cairn_store *store, cairn_error *error) {
    error = CALL_ERROR(error);
    if (check_handle(store, error) != CAIRN_OK) return call_end(CAIRN_OK, error);
    /* A failure of the archive is returned once. A background save would have sent more. */
    bool has_news = store->background != NULL || !archive_has_failed(store->archive);
    cairn_status status = (has_news ? cairn_wait : cairn_wait_for_save)(store, error);
    store_close(store);
    return status;
}

const char *cairn_next_warning(cairn_store *store) {
    cairn_error ignored;
    return check_handle(store, &ignored) == CAIRN_OK ? handle_next_warning(store->handle) : NULL;
}

cairn_status cairn_agree(cairn_store *store, cairn_status status, cairn_error *error) {
    cairn_error mine;
    error_clear(&mine);
    if (status != CAIRN_OK) {
        if ((unsigned)status > CAIRN_ABORTED) status = CAIRN_ABORTED;
        bool explained = error != NULL && error->message[0] != '\0';
        error_set(&mine, status, "%.*s", (int)sizeof mine.message - 1,
                  explained ? error->message : cairn_status_name(status));
        mine.buffers_changed = error != NULL && error->buffers_changed;
    }
    error = CALL_ERROR(error);
    cairn_status landed = begin_collective(store, error);
    if (landed != CAIRN_OK) return landed;
    *error = mine;
    return handle_agree_on_call(store->handle, status, digest_of("agree"), error);
}

typedef cairn_status save_function(cairn_store *, cairn_status, uint64_t, const cairn_state *,
                                   const cairn_save_options *, cairn_error *);

static cairn_status save_with(save_function *save, cairn_store *store, uint64_t iteration,
                              const cairn_state *state, const cairn_save_options *options,
                              cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;
    cairn_save_options own;
    status = TAKE(cairn_save_options, &own, options, error);
    if (status == CAIRN_OK) status = check_state(state, error);
    return call_end(save(store, status, iteration, state, &own, error), error);
}

cairn_status cairn_save(cairn_store *store, uint64_t iteration, const cairn_state *state,
                        const cairn_save_options *options, cairn_error *error) {
    return save_with(save_and_wait, store, iteration, state, options, error);
}

cairn_status cairn_save_async(cairn_store *store, uint64_t iteration, const cairn_state *state,
                              const cairn_save_options *options, cairn_error *error) {
    return save_with(background_save_start, store, iteration, state, options, error);
}

cairn_status cairn_prepare_save(cairn_store *store, const cairn_state *state, cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;
    return call_end(saver_warm_up(store->saver, check_state(state, error), state, error), error);
}

void cairn_fence(cairn_store *store) {
    cairn_error ignored;
    if (check_handle(store, &ignored) == CAIRN_OK) background_save_fence(store);
}

bool cairn_poll(cairn_store *store) {
    cairn_error ignored;
    return check_handle(store, &ignored) != CAIRN_OK || background_save_is_idle(store);
}

cairn_status cairn_wait_for_save(cairn_store *store, cairn_error *error) {
    error = CALL_ERROR(error);
    return call_end(begin_collective(store, error), error);
}

/* What earlier saves sent to the archive is waited for even if the last save failed. */
cairn_status cairn_wait(cairn_store *store, cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = check_handle(store, error);
    if (status != CAIRN_OK) return status;
    status = background_save_finish(store, error);
    cairn_error unreported;
    cairn_status archived = archiving_wait(store, status == CAIRN_OK ? error : &unreported);
    return call_end(status == CAIRN_OK ? archived : status, error);
}

cairn_status cairn_archive_now(cairn_store *store, cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = begin_collective(store, error);
    if (status == CAIRN_OK)
        status = handle_agree_on_call(store->handle, status, digest_of("archive now"), error);
    if (status == CAIRN_OK) status = archive_newest(store->archive, error);
    return call_end(status, error);
}

static cairn_status run_load(cairn_store *store, const struct selector *selector,
                             cairn_state *state, const cairn_load_options *options,
                             cairn_report **report, cairn_error *error) {
    return load_selected(store->committer, store->archive, selector, state, options, report, error);
}

struct load_call {
    const char *name;
    const char *selector;
    bool needs_state;
    cairn_status (*run)(cairn_store *, const struct selector *, cairn_state *,
                        const cairn_load_options *, cairn_report **, cairn_error *);
};

static struct hash digest_load(const struct load_call *call, const cairn_state *state,
                               const cairn_load_options *options) {
    struct hash digest = digest_number(digest_of(call->name), state != NULL);
    digest = digest_text(digest, call->selector != NULL ? call->selector : "latest");
    return digest_load_options(digest, options);
}

static cairn_status load_with(const struct load_call *call, cairn_store *store, cairn_state *state,
                              const cairn_load_options *options, cairn_report **report,
                              cairn_error *error) {
    error = CALL_ERROR(error);
    if (report != NULL) *report = NULL;
    cairn_status status = begin_collective(store, error);
    if (status != CAIRN_OK) return status;

    cairn_load_options own;
    struct selector selector;
    status = take_load_options(options, &own, error);
    if (status == CAIRN_OK) status = selector_parse(call->selector, &selector, error);
    if (status == CAIRN_OK && (state != NULL || call->needs_state))
        status = check_state(state, error);
    status = handle_agree_on_call(store->handle, status, digest_load(call, state, &own), error);
    if (status == CAIRN_OK) status = call->run(store, &selector, state, &own, report, error);
    return call_end(status, error);
}

cairn_status cairn_load(cairn_store *store, const char *selector, cairn_state *state,
                        const cairn_load_options *options, cairn_report **report,
                        cairn_error *error) {
    struct load_call call = {"load", selector, true, run_load};
    return load_with(&call, store, state, options, report, error);
}

cairn_status cairn_rollback(cairn_store *store, const char *selector, cairn_state *state,
                            const cairn_load_options *options, cairn_report **report,
                            cairn_error *error) {
    struct load_call call = {"rollback", selector, false, roll_back};
    return load_with(&call, store, state, options, report, error);
}
