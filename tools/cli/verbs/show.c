/* show: one version and its tensors. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "json.h"
#include "text.h"
#include "verb.h"
#include "views.h"
#include "words.h"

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
    struct table summary = summary_new();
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
