/* rollback, tag, untag, note and metrics: changes to the history that touch no data. */
#include <inttypes.h>
#include <stdlib.h>

#include "json.h"
#include "terminal.h"
#include "verb.h"
#include "words.h"

static void report_rollback(const struct arguments *arguments, const cairn_version_info *from,
                            const cairn_version_info *to) {
    if (has(arguments, OPT_JSON)) {
        json_t *object = json_of_version(to);
        json_put(object, "previous_head", json_of_count(from->version));
        json_print(object);
    } else if (from->version == to->version) {
        say("The head is already %s.", as_version(to).text);
    } else {
        say("Moved the head from %s to %s.", as_version(from).text, as_version(to).text);
        say("To undo this, roll back to @%" PRIu64 ".", from->version);
    }
}

static cairn_status run_rollback(cairn_store *store, const struct arguments *arguments,
                                 cairn_error *error) {
    const cairn_log_options head = {.size = sizeof head, .limit = 1};
    cairn_history *before = NULL;
    cairn_history *after = NULL;
    cairn_status status = cairn_agree(store, cairn_log(store, &head, &before, error), error);
    if (status == CAIRN_OK)
        status = cairn_rollback(store, arguments->operands[1], NULL, NULL, NULL, error);
    if (status == CAIRN_OK) status = cairn_log(store, &head, &after, error);
    if (status == CAIRN_OK)
        report_rollback(arguments, (before->count > 0 ? before : after)->items[0], after->items[0]);
    cairn_free(before);
    cairn_free(after);
    return status;
}

const struct verb rollback_verb = {
    .name = "rollback",
    .operands = {"STORE", "VERSION"},
    .options = OPTIONS(OPT_JSON),
    .summary = "move the head to another version",
    .details = "Move the head, so that the next job resumes from that version. Nothing is deleted: "
               "the versions left behind stay as a branch, and another rollback returns to them. A "
               "job that is running gets a conflict at its next save.",
    .run = run_rollback,
};

static cairn_status run_tag(cairn_store *store, const struct arguments *arguments,
                            cairn_error *error) {
    const char *tag = arguments->operands[2];
    cairn_status status =
        cairn_tag(store, arguments->operands[1], tag, has(arguments, OPT_MOVE), error);
    cairn_version_info *version = NULL;
    if (status == CAIRN_OK) status = cairn_hold(store, tag, &version, error);
    if (status == CAIRN_OK) say("Tagged %s as %s.", as_version(version).text, tag);
    cairn_free(version);
    return status;
}

const struct verb tag_verb = {
    .name = "tag",
    .operands = {"STORE", "VERSION", "NAME"},
    .options = OPTIONS(OPT_MOVE),
    .summary = "name a version, and keep its data",
    .details =
        "Name a version. Retention never removes the data of a tagged one. A tag starts with "
        "a letter, has no colon or white space, and is not \"latest\" or \"clean\".",
    .run = run_tag,
};

static cairn_status run_untag(cairn_store *store, const struct arguments *arguments,
                              cairn_error *error) {
    cairn_status status = cairn_untag(store, arguments->operands[1], error);
    if (status == CAIRN_OK) say("Removed the tag %s.", arguments->operands[1]);
    return status;
}

const struct verb untag_verb = {
    .name = "untag",
    .operands = {"STORE", "NAME"},
    .options = OPTIONS(END_OF_OPTIONS),
    .summary = "remove a tag",
    .details = "Remove a tag. Its version is then subject to retention like any other.",
    .run = run_untag,
};

static cairn_status run_note(cairn_store *store, const struct arguments *arguments,
                             cairn_error *error) {
    const char *selector = arguments->operands[1];
    const char *note = arguments->operands[2][0] != '\0' ? arguments->operands[2] : NULL;
    cairn_status status = cairn_note(store, selector, note, error);
    if (status == CAIRN_OK) say("%s the note of %s.", note != NULL ? "Set" : "Removed", selector);
    return status;
}

const struct verb note_verb = {
    .name = "note",
    .operands = {"STORE", "VERSION", "TEXT"},
    .options = OPTIONS(END_OF_OPTIONS),
    .summary = "set or remove a version's note",
    .details = "Replace the note of a version. An empty TEXT removes it.",
    .run = run_note,
};

static cairn_status run_metrics(cairn_store *store, const struct arguments *arguments,
                                cairn_error *error) {
    const char *selector = arguments->operands[1];
    size_t count = 0;
    cairn_metric *metrics = metrics_of(arguments, &count);
    cairn_status status = cairn_set_metrics(store, selector, metrics, count, error);
    if (status == CAIRN_OK) say("Set %s.", as_count(count, "metric").text);
    free(metrics);
    return status;
}

const struct verb metrics_verb = {
    .name = "metrics",
    .operands = {"STORE", "VERSION"},
    .options = OPTIONS(OPT_METRIC_VALUE),
    .required = OPT_METRIC_VALUE,
    .summary = "add metrics to a version",
    .details =
        "Add metrics to a version, in place of any with the same names, as an evaluation job "
        "does. They count at once for min:, max: and --keep-best.",
    .run = run_metrics,
};
