/* status: the store as a whole, for a person or a monitoring script. */
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "json.h"
#include "safetensors/failure.h"
#include "text.h"
#include "verb.h"
#include "views.h"
#include "words.h"

struct overview {
    cairn_store_status *status;
    uint64_t with_data;
    uint64_t archived;
    double age; /* Seconds since the last save. */
};

static void take_totals(struct overview *overview) {
    const cairn_store_status *status = overview->status;
    for (size_t i = 0; i < status->kept_count; i++) {
        overview->with_data += status->kept[i]->version->has_data;
        overview->archived += status->kept[i]->version->archived;
    }
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    if (status->last_saved != NULL)
        overview->age = (double)now.tv_sec + (double)now.tv_nsec / 1e9 - status->last_saved->time;
}

/* ---- Problems, as an array of sentences ------------------------------------------------------ */

static void add_problem(json_t *problems, const char *format, ...) PRINTS(2, 3);
static void add_problem(json_t *problems, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_push(problems, json_vsprintf(format, arguments));
    va_end(arguments);
}

static void check_copies(const struct overview *overview, json_t *problems) {
    const cairn_store_info *info = overview->status->info;
    if (info->visible < info->directories) {
        add_problem(problems, "only %zu of the store's %zu directories are visible", info->visible,
                    info->directories);
    }
    for (size_t i = 0; i < overview->status->kept_count; i++) {
        const cairn_kept_version *kept = overview->status->kept[i];
        if (kept->losses < 0 && (kept->is_short || kept->version->is_head)) {
            add_problem(problems, "%s has no whole copy", as_version(kept->version).text);
        } else if (kept->is_short) {
            add_problem(problems, "%s is short of copies", as_version(kept->version).text);
        }
    }
}

static void check_resumable(const cairn_store_status *status, json_t *problems) {
    if (status->head_version == NULL || !status->head_version->partial) return;
    for (size_t i = 0; i < status->kept_count; i++) {
        const cairn_version_info *version = status->kept[i]->version;
        if (version->on_line && !version->partial && (version->has_data || version->archived))
            return;
    }
    add_problem(problems, "the head is partial, and no full version before it has data");
}

static json_t *find_problems(const struct overview *overview, const struct arguments *arguments) {
    const cairn_store_status *status = overview->status;
    const struct setting *age = setting_of(arguments, OPT_MAX_AGE);
    const struct setting *lag = setting_of(arguments, OPT_MAX_LAG);
    json_t *problems = json_array();
    check_copies(overview, problems);
    check_resumable(status, problems);
    if (age != NULL && status->last_saved == NULL) {
        add_problem(problems, "no version has been saved");
    } else if (age != NULL && overview->age > age->number) {
        add_problem(problems, "the last save was %s ago", as_duration(overview->age).text);
    }
    if (lag != NULL && status->last_archived == NULL) {
        add_problem(problems, "no archive has a version of the head's line");
    } else if (lag != NULL && status->seconds_behind > lag->number) {
        add_problem(problems, "the archive is %s and %s behind the head",
                    as_count(status->iterations_behind, "iteration").text,
                    as_duration(status->seconds_behind).text);
    }
    return problems;
}

/* ---- For a person ---------------------------------------------------------------------------- */

static void add_activity(struct table *summary, const struct overview *overview) {
    const cairn_store_status *status = overview->status;
    if (status->writer_count == 0) table_cell(add_label(summary, "writers"), "none");
    for (size_t i = 0; i < status->writer_count; i++) {
        const cairn_writer *writer = status->writers[i];
        table_cell(add_label(summary, i == 0 ? "writers" : ""), "a %s on %s (process %" PRIu64 ")",
                   writer->is_job ? "job" : "tool", writer->host, writer->process);
    }
    if (status->last_saved == NULL) return;
    table_cell(add_label(summary, "last save"), "%s at %s, %s ago%s%s",
               as_version(status->last_saved).text, as_time(status->last_saved->time).text,
               as_duration(overview->age).text, status->saved_on != NULL ? ", on " : "",
               status->saved_on != NULL ? status->saved_on : "");
}

static void add_archive(struct table *summary, const struct overview *overview) {
    const cairn_store_status *status = overview->status;
    const cairn_version_info *last = status->last_archived;
    if (!status->has_archive) return;
    add_label(summary, "archive");
    if (last == NULL) {
        table_cell(summary, "has no version of the head's line");
    } else if (last->is_head) {
        table_cell(summary, "has the head");
    } else {
        table_cell(summary, "has %s, which is %s and %s behind the head", as_version(last).text,
                   as_count(status->iterations_behind, "iteration").text,
                   as_duration(status->seconds_behind).text);
    }
    table_cell(add_label(summary, "archived"), "%" PRIu64, overview->archived);
    table_take(add_label(summary, "archive retention"),
               describe_retention(overview->status->info->archive_retention));
}

static void add_disk(struct table *summary, const cairn_store_status *status) {
    const cairn_disk *fullest = NULL;
    for (size_t i = 0; i < status->disk_count; i++) {
        if (status->disks[i]->free_bytes < (fullest != NULL ? fullest->free_bytes : UINT64_MAX))
            fullest = status->disks[i];
    }
    add_label(summary, "disk");
    if (fullest == NULL) {
        table_cell(summary, "%s used", as_bytes(status->used_bytes).text);
    } else {
        table_cell(summary, "%s used, %s free in the fullest, %s on %s",
                   as_bytes(status->used_bytes).text, as_bytes(fullest->free_bytes).text,
                   fullest->path, fullest->host);
    }
}

static void print_kept(const cairn_store_status *status) {
    struct table table = {0};
    table_column(&table, "VERSION", RIGHT);
    table_column(&table, "ITERATION", RIGHT);
    table_column(&table, "COPIES", RIGHT);
    table_column(&table, "LOSSES", RIGHT);
    table_column(&table, "DOMAIN LOSSES", RIGHT);
    table_column(&table, "", LEFT);
    for (size_t i = 0; i < status->kept_count; i++) {
        const cairn_kept_version *kept = status->kept[i];
        table_row(&table, kept->losses < 0 ? RED : kept->is_short ? YELLOW : PLAIN);
        table_cell(&table, "@%" PRIu64, kept->version->version);
        table_cell(&table, "%" PRIu64, kept->version->iteration);
        table_cell(&table, "%u", kept->visible_copies);
        if (kept->losses < 0) {
            table_cell(&table, "lost");
            table_cell(&table, "lost");
        } else {
            table_cell(&table, "%d", kept->losses);
            table_cell(&table, "%d", kept->domain_losses);
        }
        table_take(&table, marks_of_version(kept->version));
    }
    if (status->kept_count > 0) say_blank();
    table_finish(&table);
}

static void print_status(const struct overview *overview) {
    const cairn_store_info *info = overview->status->info;
    const cairn_store_status *status = overview->status;
    struct table summary = summary_new();
    table_cell(add_label(&summary, "store"), "%s", info->id);
    table_cell(add_label(&summary, "head"), "%s",
               status->head_version != NULL ? as_version(status->head_version).text : "none");
    table_cell(add_label(&summary, "versions"), "%" PRIu64 ", %" PRIu64 " with data",
               status->versions, overview->with_data);
    table_cell(add_label(&summary, "directories"), "%zu, %zu visible", info->directories,
               info->visible);
    table_take(add_label(&summary, "retention"), describe_retention(info->retention));
    add_activity(&summary, overview);
    add_archive(&summary, overview);
    add_disk(&summary, status);
    table_finish(&summary);
    print_kept(status);
}

/* ---- For a script ---------------------------------------------------------------------------- */

static json_t *json_of_retention(const cairn_retention *given) {
    const cairn_retention policy = given != NULL ? *given : (cairn_retention){0};
    json_t *retention = json_object();
    json_put(retention, "keep_last", json_of_count(policy.keep_last));
    json_put(retention, "keep_every", json_of_count(policy.keep_every));
    json_put(retention, "keep_best", json_of_count(policy.keep_best));
    json_put(retention, "best_metric",
             json_of_text(policy.keep_best > 0 ? policy.best_metric : NULL));
    json_put(retention, "keep_full", json_of_count(policy.keep_full));
    json_put(retention, "thin_to", json_of_text(policy.thin_to));
    return retention;
}

static json_t *json_of_optional_version(const cairn_version_info *version) {
    return version != NULL ? json_of_version(version) : json_null();
}

static json_t *json_of_writers(const cairn_store_status *status) {
    json_t *array = json_array();
    for (size_t i = 0; i < status->writer_count; i++) {
        json_t *object = json_object();
        json_put(object, "host", json_of_text(status->writers[i]->host));
        json_put(object, "process", json_of_count(status->writers[i]->process));
        json_put(object, "is_job", json_boolean(status->writers[i]->is_job));
        json_push(array, object);
    }
    return array;
}

static json_t *json_of_archive(const cairn_store_status *status) {
    if (!status->has_archive) return json_null();
    json_t *object = json_object();
    json_put(object, "last_archived", json_of_optional_version(status->last_archived));
    json_put(object, "iterations_behind", json_of_count(status->iterations_behind));
    json_put(object, "seconds_behind", json_of_number(status->seconds_behind));
    return object;
}

static json_t *json_of_disks(const cairn_store_status *status) {
    json_t *array = json_array();
    for (size_t i = 0; i < status->disk_count; i++) {
        const cairn_disk *disk = status->disks[i];
        json_t *object = json_object();
        json_put(object, "path", json_of_text(disk->path));
        json_put(object, "host", json_of_text(disk->host));
        json_put(object, "used_bytes", json_of_count(disk->used_bytes));
        json_put(object, "free_bytes",
                 disk->free_bytes != UINT64_MAX ? json_of_count(disk->free_bytes) : json_null());
        json_push(array, object);
    }
    return array;
}

static json_t *json_of_kept(const cairn_store_status *status) {
    json_t *array = json_array();
    for (size_t i = 0; i < status->kept_count; i++) {
        const cairn_kept_version *kept = status->kept[i];
        json_t *object = json_of_version(kept->version);
        json_put(object, "visible_copies", json_integer(kept->visible_copies));
        json_put(object, "losses", json_integer(kept->losses));
        json_put(object, "domain_losses", json_integer(kept->domain_losses));
        json_put(object, "is_short", json_boolean(kept->is_short));
        json_push(array, object);
    }
    return array;
}

static json_t *json_of_status(const struct overview *overview, json_t *problems) {
    const cairn_store_info *info = overview->status->info;
    const cairn_store_status *status = overview->status;
    json_t *object = json_object();
    json_put(object, "id", json_of_text(info->id));
    json_put(object, "head", json_of_optional_version(status->head_version));
    json_put(object, "versions", json_of_count(status->versions));
    json_put(object, "versions_with_data", json_of_count(overview->with_data));
    json_put(object, "directories", json_of_count(info->directories));
    json_put(object, "visible", json_of_count(info->visible));
    json_put(object, "retention", json_of_retention(info->retention));
    json_put(object, "versions_archived", json_of_count(overview->archived));
    json_put(object, "archive_retention", json_of_retention(info->archive_retention));
    json_put(object, "writers", json_of_writers(status));
    json_put(object, "last_saved", json_of_optional_version(status->last_saved));
    json_put(object, "saved_on", json_of_text(status->saved_on));
    json_put(object, "archive", json_of_archive(status));
    json_put(object, "used_bytes", json_of_count(status->used_bytes));
    json_put(object, "disks", json_of_disks(status));
    json_put(object, "kept", json_of_kept(status));
    json_put(object, "problems", json_incref(problems));
    return object;
}

/* ---- The verb -------------------------------------------------------------------------------- */

static cairn_status report(struct overview *overview, const struct arguments *arguments,
                           cairn_error *error) {
    take_totals(overview);
    json_t *problems = find_problems(overview, arguments);
    if (has(arguments, OPT_JSON)) {
        json_print(json_of_status(overview, problems));
    } else {
        print_status(overview);
    }
    struct builder list;
    builder_begin(&list);
    for (size_t i = 0; i < json_array_size(problems); i++)
        builder_add(&list, "; ", "%s", json_string_value(json_array_get(problems, i)));
    char *text = builder_end(&list);
    bool fails = has(arguments, OPT_CHECK) && text[0] != '\0';
    cairn_status status = fails ? failure(error, CAIRN_ABORTED, "%s", text) : CAIRN_OK;
    free(text);
    json_decref(problems);
    return status;
}

static cairn_status run_status(cairn_store *store, const struct arguments *arguments,
                               cairn_error *error) {
    struct overview overview = {0};
    cairn_status status = cairn_get_status(store, &overview.status, error);
    if (status == CAIRN_OK) status = report(&overview, arguments, error);
    cairn_free(overview.status);
    return status;
}

static const char *check_status(const struct arguments *arguments) {
    bool has_limit = has(arguments, OPT_MAX_AGE) || has(arguments, OPT_MAX_LAG);
    return has_limit && !has(arguments, OPT_CHECK) ? "--max-age and --max-lag need --check" : NULL;
}

const struct verb status_verb = {
    .name = "status",
    .operands = {"STORE"},
    .options = OPTIONS(OPT_CHECK, OPT_MAX_AGE, OPT_MAX_LAG, OPT_JSON),
    .summary = "describe the store: its head, writers, copies and disk",
    .details =
        "Describe the store: its head and retention, who writes to it, its last save, how far "
        "the archive is behind, the disk that it uses, and how many losses of a directory "
        "or a failure domain each kept version would survive. With --check, the exit status "
        "is 1 if a directory is not visible, a version is short of copies, no full version is left "
        "to resume from, or a limit is passed.",
    .check = check_status,
    .run = run_status,
};
