/* show and status: one version, and the store itself. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "json.h"
#include "text.h"
#include "verb.h"
#include "views.h"
#include "words.h"

static struct table new_summary(void) {
    struct table summary = {0};
    table_column(&summary, "", LEFT);
    table_column(&summary, "", LEFT);
    return summary;
}

/* Begin a row with its label. The caller adds the value's cell. */
static struct table *add_label(struct table *summary, const char *label) {
    table_row(summary, PLAIN);
    table_cell(summary, "%s", label);
    return summary;
}

static void add_note(struct table *summary, const char *note) {
    for (const char *label = "note"; *note != '\0'; label = "") {
        size_t length = strcspn(note, "\r\n");
        table_cell(add_label(summary, label), "%.*s", (int)length, note);
        note += length;
        note += *note == '\r';
        note += *note == '\n';
    }
}

static void print_version(const cairn_listing *listing) {
    const cairn_version_info *version = listing->version;
    size_t values = 0;
    for (size_t i = 0; i < listing->count; i++) values += listing->items[i]->is_value;
    char *marks = marks_of_version(version);
    struct table summary = new_summary();
    table_cell(add_label(&summary, "version"), marks[0] ? "@%" PRIu64 " (%s)" : "@%" PRIu64 "%s",
               version->version, marks);
    free(marks);
    table_cell(add_label(&summary, "iteration"), "%" PRIu64, version->iteration);
    if (version->parent != 0)
        table_cell(add_label(&summary, "parent"), "@%" PRIu64, version->parent);
    table_cell(add_label(&summary, "saved"), "%s by %s, in %u %s", as_time(version->time).text,
               as_count((uint64_t)version->ranks, "rank").text, version->copies,
               version->copies == 1 ? "copy" : "copies");
    table_cell(add_label(&summary, "size"), "%s in %s and %s; the save wrote %s",
               as_bytes(version->logical_bytes).text,
               as_count(listing->count - values, "tensor").text, as_count(values, "value").text,
               as_bytes(version->stored_bytes).text);
    for (size_t i = 0; i < version->metric_count; i++) {
        const cairn_metric *metric = &version->metrics[i];
        table_cell(add_label(&summary, i == 0 ? "metrics" : ""), "%s = %s", metric->name,
                   as_number(metric->value).text);
    }
    if (version->note != NULL) add_note(&summary, version->note);
    table_finish(&summary);
}

static cairn_status run_show(cairn_store *store, const struct arguments *arguments,
                             cairn_error *error) {
    cairn_listing *listing = NULL;
    cairn_status status = cairn_inspect(store, arguments->operands[1], &listing, error);
    if (status != CAIRN_OK) return status;
    if (has(arguments, OPT_JSON)) {
        json_print(json_of_listing(listing));
    } else {
        print_version(listing);
        say_blank();
        print_tensors(listing);
    }
    cairn_free(listing);
    return CAIRN_OK;
}

const struct verb show_verb = {
    .name = "show",
    .operands = {"STORE", "[VERSION]"},
    .options = OPTIONS(OPT_JSON),
    .summary = "describe a version and its tensors",
    .details = "Describe a version (default: latest) and list its tensors and values, without "
               "reading tensor data. MIN, MAX and NORM are over the finite elements.",
    .run = run_show,
};

struct census {
    const cairn_version_info *head;
    uint64_t with_data;
    uint64_t archived;
};

static struct census take_census(const cairn_history *history) {
    struct census census = {0};
    for (size_t i = 0; i < history->count; i++) {
        if (history->items[i]->is_head) census.head = history->items[i];
        census.with_data += history->items[i]->has_data;
        census.archived += history->items[i]->archived;
    }
    return census;
}

static void print_status(const cairn_store_info *info, const cairn_history *history) {
    struct census census = take_census(history);
    struct table summary = new_summary();
    table_cell(add_label(&summary, "store"), "%s", info->id);
    table_cell(add_label(&summary, "head"), "%s",
               census.head != NULL ? as_version(census.head).text : "none");
    table_cell(add_label(&summary, "versions"), "%zu, %" PRIu64 " with data", history->count,
               census.with_data);
    table_cell(add_label(&summary, "directories"), "%zu, %zu visible", info->directories,
               info->visible);
    table_take(add_label(&summary, "retention"), describe_retention(info->retention));
    if (census.archived > 0) {
        table_cell(add_label(&summary, "archived"), "%" PRIu64, census.archived);
        table_take(add_label(&summary, "archive retention"),
                   describe_retention(info->archive_retention));
    }
    table_finish(&summary);
}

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

static json_t *json_of_status(const cairn_store_info *info, const cairn_history *history) {
    struct census census = take_census(history);
    json_t *object = json_object();
    json_put(object, "id", json_of_text(info->id));
    json_put(object, "head", census.head != NULL ? json_of_version(census.head) : json_null());
    json_put(object, "versions", json_of_count(history->count));
    json_put(object, "versions_with_data", json_of_count(census.with_data));
    json_put(object, "directories", json_of_count(info->directories));
    json_put(object, "visible", json_of_count(info->visible));
    json_put(object, "retention", json_of_retention(info->retention));
    json_put(object, "versions_archived", json_of_count(census.archived));
    json_put(object, "archive_retention", json_of_retention(info->archive_retention));
    return object;
}

static cairn_status run_status(cairn_store *store, const struct arguments *arguments,
                               cairn_error *error) {
    const cairn_log_options all = {.size = sizeof all, .all = true};
    cairn_store_info *info = NULL;
    cairn_history *history = NULL;
    cairn_status status = cairn_describe(store, &info, error);
    if (status == CAIRN_OK) status = cairn_log(store, &all, &history, error);
    if (status == CAIRN_OK && has(arguments, OPT_JSON)) {
        json_print(json_of_status(info, history));
    } else if (status == CAIRN_OK) {
        print_status(info, history);
    }
    cairn_free(history);
    cairn_free(info);
    return status;
}

const struct verb status_verb = {
    .name = "status",
    .operands = {"STORE"},
    .options = OPTIONS(OPT_JSON),
    .summary = "describe the store: its head, directories and retention",
    .details = "Describe the store: its id and head, how many of its directories are visible from "
               "here, and the retention policy that it applies after every save.",
    .run = run_status,
};
