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
    cairn_follow_options options;
    char after[sizeof "0123456789abcdef"]; /* Empty at first. */
    bool has_succeeded;
    cairn_error outcome; /* To end with, if no further version comes. */
};

static void pass_warnings(const struct follower *follower) {
    fflush(stdout);
    for (const char *warning; (warning = cairn_next_warning(follower->store)) != NULL;) {
        if (follower->is_rank_0) warn_user("%s", warning);
    }
}

static cairn_status take(struct follower *follower, const char *id, cairn_error *error) {
    char selector[sizeof "id:" + sizeof follower->after];
    snprintf(selector, sizeof selector, "id:%s", id);
    cairn_listing *listing = NULL;
    cairn_status status = safetensors_hold(follower->store, selector, &listing, error);
    if (status == CAIRN_OK) {
        status = follower->work(follower->store, follower->arguments, listing,
                                !follower->has_succeeded, error);
    }
    bool lacks_tensors = status == CAIRN_MISMATCH && listing != NULL && listing->version->partial;
    safetensors_release(follower->store, listing);
    follower->outcome = *error;
    follower->outcome.status = status;
    follower->has_succeeded |= status == CAIRN_OK;
    if (lacks_tensors && !follower->options.only_full) {
        if (follower->is_rank_0) warn_user("following only full versions: %s", error->message);
        follower->options.only_full = true;
        return CAIRN_OK;
    }
    if (status != CAIRN_OK && status != CAIRN_NOT_FOUND && status != CAIRN_DAMAGED) return status;
    if (status != CAIRN_OK && follower->is_rank_0)
        warn_user("skipped a version: %s", error->message);
    snprintf(follower->after, sizeof follower->after, "%s", id);
    return CAIRN_OK;
}

cairn_status follow_head(cairn_store *store, const struct arguments *arguments, version_work *work,
                         cairn_error *error) {
    const struct setting *wait = setting_of(arguments, OPT_WAIT);
    struct follower follower = {store, arguments, work,
                                .options = {.size = sizeof follower.options, .newest = true}};
    (void)failure(&follower.outcome, CAIRN_EMPTY, "no version came within the time of --wait");
    cairn_store_info *info = NULL;
    cairn_status status = cairn_agree(store, cairn_describe(store, &info, error), error);
    follower.is_rank_0 = info != NULL && info->rank == 0;
    if (follower.is_rank_0 && info->head == 0) warn_user("the store has no version yet; waiting");
    cairn_free(info);
    while (status == CAIRN_OK) {
        cairn_report *report = NULL;
        status = cairn_follow(store, follower.after[0] != '\0' ? follower.after : NULL,
                              wait != NULL ? wait->number : (double)INFINITY, NULL,
                              &follower.options, &report, error);
        if (status == CAIRN_OK && report == NULL) {
            *error = follower.outcome;
            return error->status;
        }
        if (status == CAIRN_OK) status = take(&follower, report->id, error);
        cairn_free(report);
        pass_warnings(&follower);
    }
    return status;
}
