/* import, export and archive: data into and out of a store. */
#include <stdlib.h>
#include <string.h>

#include "following.h"
#include "json.h"
#include "safetensors/safetensors.h"
#include "text.h"
#include "verb.h"
#include "words.h"

static void pass_warning(const char *message) {
    warn_user("%s", message);
}

static struct safetensors_filter filter_of(const struct arguments *arguments) {
    return (struct safetensors_filter){texts_of(arguments, OPT_ONLY),
                                       texts_of(arguments, OPT_SKIP)};
}

static void free_filter(const struct safetensors_filter *filter) {
    free((void *)filter->only.items);
    free((void *)filter->skip.items);
}

static json_t *json_of_transfer(const cairn_version_info *version,
                                const struct safetensors_summary *summary) {
    json_t *object = json_of_version(version);
    json_put(object, "tensor_count", json_of_count(summary->tensors));
    json_put(object, "tensor_bytes", json_of_count(summary->bytes));
    json_put(object, "file_count", json_of_count(summary->files));
    return object;
}

static cairn_status report_import(cairn_store *store, const struct arguments *arguments,
                                  const struct safetensors_summary *summary, cairn_error *error) {
    cairn_version_info *saved = NULL;
    cairn_status status = cairn_last_saved(store, &saved, error);
    if (status != CAIRN_OK) return status;
    if (has(arguments, OPT_JSON)) {
        json_print(json_of_transfer(saved, summary));
    } else {
        say("Imported %s (%s) as %s.", as_count(summary->tensors, "tensor").text,
            as_bytes(summary->bytes).text, as_version(saved).text);
    }
    cairn_free(saved);
    return CAIRN_OK;
}

static cairn_status run_import(cairn_store *store, const struct arguments *arguments,
                               cairn_error *error) {
    size_t metric_count = 0;
    cairn_metric *metrics = metrics_of(arguments, &metric_count);
    cairn_save_options save = {.size = sizeof save,
                               .metrics = metrics,
                               .metric_count = metric_count,
                               .note = text_of(arguments, OPT_NOTE),
                               .tag = text_of(arguments, OPT_TAG),
                               .new_root = has(arguments, OPT_NEW_ROOT),
                               .partial = has(arguments, OPT_PARTIAL),
                               .detached = has(arguments, OPT_DETACHED)};
    const struct safetensors_import request = {.path = arguments->operands[1],
                                               .prefix = text_of(arguments, OPT_PREFIX),
                                               .filter = filter_of(arguments),
                                               .iteration = count_of(arguments, OPT_ITERATION, 0),
                                               .save = &save,
                                               .warn = pass_warning};
    struct safetensors_summary summary;
    cairn_status status = safetensors_import(store, &request, &summary, error);
    free_filter(&request.filter);
    free(metrics);
    return status == CAIRN_OK ? report_import(store, arguments, &summary, error) : status;
}

static bool always(const struct arguments *arguments) {
    (void)arguments;
    return true;
}

const struct verb import_verb = {
    .name = "import",
    .operands = {"STORE", "FILE"},
    .options = OPTIONS(OPT_ITERATION, OPT_PREFIX, OPT_ONLY, OPT_SKIP, OPT_METRIC_VALUE, OPT_NOTE,
                       OPT_TAG, OPT_NEW_ROOT, OPT_PARTIAL, OPT_DETACHED, OPT_COPIES, OPT_COMPRESS,
                       OPT_DELTA, OPT_PROGRESS, OPT_JSON),
    .required = OPT_ITERATION,
    .summary = "save a safetensors file or set as a new version",
    .details = "Save safetensors as a new version, and begin the store if there is none. FILE is "
               "one file, the index of a set (model.safetensors.index.json), or a folder that "
               "holds either. The model's config.json is kept too. Under MPI every rank must see "
               "it, and each takes its share.",
    .activity = "importing",
    .creates = always,
    .run = run_import,
};

static void report_export(const struct arguments *arguments, const cairn_version_info *version,
                          const struct safetensors_summary *summary, const char *path) {
    if (has(arguments, OPT_JSON)) {
        json_t *object = json_of_transfer(version, summary);
        json_put(object, "output", json_of_text(path));
        json_print(object);
        return;
    }
    bool is_set = summary->files > 1;
    say("Exported %s (%s) of %s to %s%s%s.", as_count(summary->tensors, "tensor").text,
        as_bytes(summary->bytes).text, as_version(version).text, path, is_set ? " and its " : "",
        is_set ? as_count(summary->files, "file").text : "");
}

static cairn_status export_version(cairn_store *store, const struct arguments *arguments,
                                   const cairn_listing *listing, bool is_first,
                                   cairn_error *error) {
    const struct safetensors_export request = {
        .listing = listing,
        .path = text_of(arguments, OPT_OUTPUT_FILE),
        .under = text_of(arguments, OPT_UNDER),
        .filter = filter_of(arguments),
        .cast = (cairn_dtype)count_of(arguments, OPT_CAST, 0),
        .canonical = has(arguments, OPT_CANONICAL),
        .max_file_bytes = count_of(arguments, OPT_MAX_FILE_SIZE, 0),
        .warn = is_first ? pass_warning : NULL,
        .least = arguments->least,
        .follows = has(arguments, OPT_FOLLOW)};
    struct safetensors_summary summary;
    char *path = NULL;
    cairn_status status = safetensors_export(store, &request, &summary, &path, error);
    if (status == CAIRN_OK && path != NULL)
        report_export(arguments, listing->version, &summary, path);
    free_filter(&request.filter);
    free(path);
    return status;
}

static bool follows(const struct arguments *arguments) {
    return has(arguments, OPT_FOLLOW);
}

static cairn_status run_export(cairn_store *store, const struct arguments *arguments,
                               cairn_error *error) {
    if (follows(arguments)) return follow_head(store, arguments, export_version, error);
    cairn_listing *listing = NULL;
    cairn_status status = safetensors_hold(store, arguments->operands[1], &listing, error);
    if (status == CAIRN_OK) status = export_version(store, arguments, listing, true, error);
    safetensors_release(store, listing);
    return status;
}

static const char *check_export(const struct arguments *arguments) {
    if (!follows(arguments)) return has(arguments, OPT_WAIT) ? "--wait needs --follow" : NULL;
    const char *version = arguments->operands[1];
    return version != NULL && strcmp(version, "latest") != 0 ? "--follow always exports latest"
                                                             : NULL;
}

const struct verb export_verb = {
    .name = "export",
    .operands = {"STORE", "[VERSION]"},
    .options = OPTIONS(OPT_OUTPUT_FILE, OPT_CANONICAL, OPT_UNDER, OPT_ONLY, OPT_SKIP, OPT_CAST,
                       OPT_MAX_FILE_SIZE, OPT_FOLLOW, OPT_WAIT, OPT_PROGRESS, OPT_JSON),
    .required = OPT_OUTPUT_FILE,
    .summary = "write a version as safetensors",
    .details =
        "Write a version (default: latest) as one safetensors file or, past a size, as a set "
        "of files with an index. Names are as saved unless told otherwise. Values, per-rank "
        "state and complex128 are left out, with a warning. A config.json kept with the version is "
        "written beside model.safetensors. The output appears whole or not at all. With --follow "
        "it is kept up to date, and a reader never gets a mix of two versions.",
    .activity = "exporting",
    .creates = follows, /* It waits for a trainer to do that. */
    .check = check_export,
    .run = run_export,
};

static cairn_status run_archive(cairn_store *store, const struct arguments *arguments,
                                cairn_error *error) {
    const char *selector = arguments->operands[1];
    const char *path = text_of(arguments, OPT_OUTPUT_DIRECTORY);
    cairn_status status = cairn_archive(store, selector, path, error);
    if (status == CAIRN_OK)
        say("Archived %s in %s.", selector ? selector : "every version that has data", path);
    return status;
}

const struct verb archive_verb = {
    .name = "archive",
    .operands = {"STORE", "[VERSION]"},
    .options = OPTIONS(OPT_OUTPUT_DIRECTORY, OPT_PROGRESS),
    .required = OPT_OUTPUT_DIRECTORY,
    .summary = "gather versions into one directory",
    .details = "Copy a version (default: all that have data) into one directory, which is then an "
               "ordinary store. Copies only what it lacks, checks every byte, and is safe to "
               "interrupt.",
    .activity = "archiving",
    .run = run_archive,
};
