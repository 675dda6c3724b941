/* prune and drop: delete the data of versions, by a policy or by choice. */
#include <inttypes.h>
#include <stdlib.h>

#include "json.h"
#include "verb.h"
#include "views.h"
#include "words.h"

static bool has_counts(const struct arguments *arguments) {
    return has(arguments, OPT_KEEP_LAST) || has(arguments, OPT_KEEP_EVERY) ||
           has(arguments, OPT_KEEP_BEST);
}

static bool has_policy(const struct arguments *arguments) {
    return has_counts(arguments) || has(arguments, OPT_KEEP_ALL) || has(arguments, OPT_THIN_TO);
}

/* Returns how many go. */
static size_t print_verdicts(const cairn_verdicts *verdicts, const char *deletion) {
    struct table table = {0};
    table_column(&table, "VERSION", RIGHT);
    table_column(&table, "ITERATION", RIGHT);
    table_column(&table, "STORED", RIGHT);
    table_column(&table, "DATA", LEFT);
    table_column(&table, "REASON", LEFT);
    size_t going = 0;
    for (size_t i = 0; i < verdicts->count; i++) {
        const cairn_verdict *verdict = verdicts->items[i];
        going += !verdict->kept;
        table_row(&table, verdict->kept ? PLAIN : YELLOW);
        table_cell(&table, "@%" PRIu64, verdict->version->version);
        table_cell(&table, "%" PRIu64, verdict->version->iteration);
        table_cell(&table, "%s", as_bytes(verdict->version->stored_bytes).text);
        table_cell(&table, "%s", verdict->thins ? "thin" : verdict->kept ? "keep" : deletion);
        table_cell(&table,
                   verdict->needed_by != 0 ? "%s; @%" PRIu64 " still needs some of its files"
                                           : "%s",
                   verdict->reason, verdict->needed_by);
    }
    table_finish(&table);
    if (verdicts->count > 0) say_blank();
    if (verdicts->held_versions > 0) {
        say("Kept versions refer to %s of %s, which stays.", as_bytes(verdicts->held_bytes).text,
            as_count(verdicts->held_versions, "pruned version").text);
    }
    return going;
}

static void print_prune(const cairn_verdicts *verdicts, const cairn_prune_options *options) {
    size_t pruned = print_verdicts(verdicts, "prune");
    say(options->dry_run ? "Would prune %s and keep %zu. Nothing was changed."
                         : "Pruned %s and kept %zu.",
        as_count(pruned, "version").text, verdicts->count - pruned);
    if (!options->remember || options->dry_run) return;
    char *policy = describe_retention(options->retention);
    say("From now on, every save applies %s.", policy);
    free(policy);
}

static json_t *json_of_verdicts(const cairn_verdicts *verdicts) {
    json_t *array = json_array();
    for (size_t i = 0; i < verdicts->count; i++) {
        json_t *object = json_of_version(verdicts->items[i]->version);
        json_put(object, "kept", json_boolean(verdicts->items[i]->kept));
        json_put(object, "reason", json_of_text(verdicts->items[i]->reason));
        json_put(object, "thins", json_boolean(verdicts->items[i]->thins));
        uint64_t needed_by = verdicts->items[i]->needed_by;
        json_put(object, "needed_by", needed_by != 0 ? json_of_count(needed_by) : json_null());
        json_push(array, object);
    }
    return array;
}

static cairn_status run_prune(cairn_store *store, const struct arguments *arguments,
                              cairn_error *error) {
    const cairn_retention retention = {.size = sizeof retention,
                                       .keep_last = count_of(arguments, OPT_KEEP_LAST, 0),
                                       .keep_every = count_of(arguments, OPT_KEEP_EVERY, 0),
                                       .keep_best = count_of(arguments, OPT_KEEP_BEST, 0),
                                       .best_metric = text_of(arguments, OPT_KEEP_BEST),
                                       .keep_full = count_of(arguments, OPT_KEEP_FULL, 0),
                                       .thin_to = text_of(arguments, OPT_THIN_TO)};
    const cairn_prune_options options = {.size = sizeof options,
                                         .retention = has_policy(arguments) ? &retention : NULL,
                                         .remember = has(arguments, OPT_REMEMBER),
                                         .dry_run = has(arguments, OPT_DRY_RUN)};
    cairn_verdicts *verdicts = NULL;
    cairn_status status = cairn_prune(store, &options, &verdicts, error);
    if (status != CAIRN_OK) return status;
    if (has(arguments, OPT_JSON)) {
        json_print(json_of_verdicts(verdicts));
    } else {
        print_prune(verdicts, &options);
    }
    cairn_free(verdicts);
    return CAIRN_OK;
}

static const char *check_prune(const struct arguments *arguments) {
    if (has(arguments, OPT_KEEP_ALL) && has_counts(arguments)) {
        return "--keep-all does not go with the other --keep options";
    }
    if (has(arguments, OPT_KEEP_FULL) && !has_counts(arguments) && !has(arguments, OPT_THIN_TO)) {
        return "--keep-full needs --thin-to or another --keep option";
    }
    bool has_nothing_to_remember = has(arguments, OPT_REMEMBER) && !has_policy(arguments);
    return has_nothing_to_remember ? "--remember needs a --keep option" : NULL;
}

const struct verb prune_verb = {
    .name = "prune",
    .operands = {"STORE"},
    .options = OPTIONS(OPT_KEEP_LAST, OPT_KEEP_EVERY, OPT_KEEP_BEST, OPT_KEEP_ALL, OPT_KEEP_FULL,
                       OPT_THIN_TO, OPT_REMEMBER, OPT_DRY_RUN, OPT_JSON),
    .summary = "delete the data of versions that are no longer wanted",
    .details =
        "Delete the data of every version that no --keep option keeps, and what killed saves "
        "left behind. With no such option, apply the store's own policy. The head, the "
        "newest clean version, the newest full one and tagged ones always stay. A pruned version "
        "keeps its metrics and statistics. Only versions that were saved under the same --thin-to "
        "can be "
        "thinned.",
    .check = check_prune,
    .run = run_prune,
};

static cairn_status run_drop(cairn_store *store, const struct arguments *arguments,
                             cairn_error *error) {
    const cairn_drop_options options = {.size = sizeof options,
                                        .branch = has(arguments, OPT_BRANCH),
                                        .dry_run = has(arguments, OPT_DRY_RUN)};
    cairn_verdicts *verdicts = NULL;
    cairn_status status = cairn_drop(store, arguments->operands[1], &options, &verdicts, error);
    if (status != CAIRN_OK) return status;
    if (has(arguments, OPT_JSON)) {
        json_print(json_of_verdicts(verdicts));
    } else {
        size_t dropped = print_verdicts(verdicts, "drop");
        say(options.dry_run ? "Would drop %s. Nothing was changed." : "Dropped %s.",
            as_count(dropped, "version").text);
    }
    cairn_free(verdicts);
    return CAIRN_OK;
}

const struct verb drop_verb = {
    .name = "drop",
    .operands = {"STORE", "VERSION"},
    .options = OPTIONS(OPT_BRANCH, OPT_DRY_RUN, OPT_JSON),
    .summary = "delete the data of a chosen version or branch",
    .details = "Delete the data of a version, whatever retention says, and keep its metrics and "
               "statistics. The head and tagged versions stay. --branch also drops all that "
               "descends from it, and its ancestors that lead nowhere else.",
    .run = run_drop,
};
