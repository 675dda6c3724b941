#include "following.h"

#include <math.h>
#include <stdio.h>

#include "safetensors/failure.h"
#include "safetensors/safetensors.h"
#include "terminal.h"

struct follower {
    cairn_store *store;
    const struct arguments *arguments;
    version_work *work;
    bool is_rank_0;
    char after[sizeof "0123456789abcdef"]; /* Empty at first. */
    bool has_succeeded;
    bool has_passed_over;
    cairn_error outcome; /* To end with, if no further version comes. */
};

static void pass_warnings(const struct follower *follower) {
    fflush(stdout);
    for (const char *warning; (warning = cairn_next_warning(follower->store)) != NULL;) {
        if (follower->is_rank_0) warn_user("%s", warning);
    }
}

/* Waits for the version after the last that was taken or skipped. */
static cairn_status name_next(const struct follower *follower, double timeout, bool only_full,
                              cairn_report **report, cairn_error *error) {
    cairn_follow_options options = {.size = sizeof options, .newest = true, .only_full = only_full};
    return cairn_follow(follower->store, follower->after[0] != '\0' ? follower->after : NULL,
                        timeout, NULL, &options, report, error);
}

/* CAIRN_MISMATCH sets `is_partial` if the version is. */
static cairn_status take(struct follower *follower, const char *id, bool *is_partial,
                         cairn_error *error) {
    char selector[sizeof "id:" + sizeof follower->after];
    snprintf(selector, sizeof selector, "id:%s", id);
    cairn_listing *listing = NULL;
    cairn_status status = safetensors_hold(follower->store, selector, &listing, error);
    if (status == CAIRN_OK) {
        status = follower->work(follower->store, follower->arguments, listing,
                                !follower->has_succeeded, error);
    }
    *is_partial = status == CAIRN_MISMATCH && listing != NULL && listing->version->partial;
    safetensors_release(follower->store, listing);
    follower->outcome = *error;
    follower->outcome.status = status;
    follower->has_succeeded |= status == CAIRN_OK;
    if (status != CAIRN_OK && status != CAIRN_NOT_FOUND && status != CAIRN_DAMAGED) return status;
    if (status != CAIRN_OK && follower->is_rank_0)
        warn_user("skipped a version: %s", error->message);
    snprintf(follower->after, sizeof follower->after, "%s", id);
    return CAIRN_OK;
}

/* A partial version that lacks the tensors gives way to the newest full one that is yet to be
 * taken. */
static cairn_status take_or_pass_over(struct follower *follower, const cairn_report *chosen,
                                      cairn_error *error) {
    bool is_partial = false;
    cairn_status status = take(follower, chosen->id, &is_partial, error);
    if (!is_partial) return status;
    if (follower->is_rank_0 && !follower->has_passed_over)
        warn_user("passing over partial versions: %s", error->message);
    follower->has_passed_over = true;
    if (follower->has_succeeded) follower->outcome.status = CAIRN_OK;
    cairn_report *full = NULL;
    status = name_next(follower, 0, true, &full, error);
    if (full != NULL) status = take(follower, full->id, &is_partial, error);
    if (full == NULL || full->version < chosen->version)
        snprintf(follower->after, sizeof follower->after, "%s", chosen->id);
    cairn_free(full);
    return status;
}

cairn_status follow_head(cairn_store *store, const struct arguments *arguments, version_work *work,
                         cairn_error *error) {
    const struct setting *wait = setting_of(arguments, OPT_WAIT);
    struct follower follower = {store, arguments, work, .after = ""};
    (void)failure(&follower.outcome, CAIRN_EMPTY, "no version came within the time of --wait");
    cairn_store_info *info = NULL;
    cairn_status status = cairn_agree(store, cairn_describe(store, &info, error), error);
    follower.is_rank_0 = info != NULL && info->rank == 0;
    if (follower.is_rank_0 && info->head == 0) warn_user("the store has no version yet; waiting");
    cairn_free(info);
    while (status == CAIRN_OK) {
        cairn_report *report = NULL;
        status = name_next(&follower, wait != NULL ? wait->number : (double)INFINITY, false,
                           &report, error);
        if (status == CAIRN_OK && report == NULL) {
            *error = follower.outcome;
            return error->status;
        }
        if (status == CAIRN_OK) status = take_or_pass_over(&follower, report, error);
        cairn_free(report);
        pass_warnings(&follower);
    }
    return status;
}
