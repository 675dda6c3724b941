/* rollback, tag, untag and note: changes to the history that touch no data. */
#include <inttypes.h>
#include <string.h>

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
    cairn_history *before = NULL;
    cairn_history *after = NULL;
    cairn_status status = cairn_agree(store, cairn_log(store, NULL, &before, error), error);
    if (status == CAIRN_OK)
        status = cairn_rollback(store, arguments->operands[1], NULL, NULL, NULL, error);
    if (status == CAIRN_OK) status = cairn_log(store, NULL, &after, error);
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
    const cairn_log_options all = {.size = sizeof all, .all = true};
    cairn_history *history = NULL;
    cairn_status status =
        cairn_tag(store, arguments->operands[1], tag, has(arguments, OPT_MOVE), error);
    if (status == CAIRN_OK) status = cairn_log(store, &all, &history, error);
    for (size_t i = 0; status == CAIRN_OK && i < history->count; i++) {
        const cairn_version_info *version = history->items[i];
        for (size_t j = 0; j < version->tags.count; j++) {
            if (strcmp(version->tags.items[j], tag) == 0)
                say("Tagged %s as %s.", as_version(version).text, tag);
        }
    }
    cairn_free(history);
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
    cairn_status status = cairn_annotate(store, selector, note, error);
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
