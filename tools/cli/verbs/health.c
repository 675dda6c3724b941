/* verify, repair and drain: check the copies of files, and make new ones. */
#include <inttypes.h>
#include <stdlib.h>

#include "json.h"
#include "table.h"
#include "verb.h"
#include "words.h"

static const char *const kinds[] = {
    [CAIRN_FAULT_DAMAGED] = "damaged", [CAIRN_FAULT_SHORT] = "short", [CAIRN_FAULT_LOST] = "lost"};

static json_t *json_of_health(const cairn_health *health) {
    json_t *faults = json_array();
    for (size_t i = 0; i < health->count; i++) {
        const cairn_fault *fault = health->items[i];
        json_t *object = json_object();
        json_put(object, "kind", json_of_text(kinds[fault->kind]));
        json_put(object, "version",
                 fault->version != 0 ? json_of_count(fault->version) : json_null());
        json_put(object, "tensor", json_of_text(fault->tensor));
        json_put(object, "file", json_of_text(fault->file));
        json_put(object, "rank", fault->rank >= 0 ? json_integer(fault->rank) : json_null());
        json_put(object, "message", json_of_text(fault->message));
        json_push(faults, object);
    }
    json_t *object = json_object();
    json_put(object, "versions", json_of_count(health->versions));
    json_put(object, "files", json_of_count(health->files));
    json_put(object, "bytes", json_of_count(health->bytes));
    json_put(object, "restored", json_of_count(health->restored));
    json_put(object, "faults", faults);
    return object;
}

static void print_health(const cairn_health *health, bool repaired) {
    struct table table = {0};
    table_column(&table, "", LEFT);
    table_column(&table, "", LEFT);
    for (size_t i = 0; i < health->count; i++) {
        const cairn_fault *fault = health->items[i];
        table_row(&table, fault->kind == CAIRN_FAULT_LOST ? RED : YELLOW);
        table_cell(&table, "%s", kinds[fault->kind]);
        table_cell(&table, "%s", fault->message);
    }
    table_finish(&table);
    if (health->count > 0) say_blank();
    if (repaired) say("Restored %s.", as_count(health->restored, "file").text);
    say("Checked %s in %s (%s): %s.", as_count(health->versions, "version").text,
        as_count(health->files, "file").text, as_bytes(health->bytes).text,
        health->count > 0 ? as_count(health->count, "fault").text : "no faults");
}

static void report(const struct arguments *arguments, cairn_health *health) {
    if (health == NULL) return;
    if (has(arguments, OPT_JSON)) {
        json_print(json_of_health(health));
    } else {
        print_health(health, arguments->verb == &repair_verb);
    }
    cairn_free(health);
}

static cairn_status run_verify(cairn_store *store, const struct arguments *arguments,
                               cairn_error *error) {
    cairn_health *health = NULL;
    cairn_status status = cairn_verify(store, arguments->operands[1], &health, error);
    report(arguments, health);
    return status;
}

const struct verb verify_verb = {
    .name = "verify",
    .operands = {"STORE", "[VERSION]"},
    .options = OPTIONS(OPT_PROGRESS, OPT_JSON),
    .summary = "read and check every stored byte",
    .details = "Read every copy of a version (default: of everything), and name each fault: a file "
               "that is damaged, a version that is short of copies, or data that is lost. Changes "
               "nothing. The exit status is 1 if there is a fault.",
    .activity = "verifying",
    .run = run_verify,
};

static cairn_status run_repair(cairn_store *store, const struct arguments *arguments,
                               cairn_error *error) {
    cairn_health *health = NULL;
    cairn_status status = cairn_repair(store, text_of(arguments, OPT_KEEP), &health, error);
    report(arguments, health);
    return status;
}

const struct verb repair_verb = {
    .name = "repair",
    .operands = {"STORE"},
    .options = OPTIONS(OPT_KEEP, OPT_PROGRESS, OPT_JSON),
    .summary = "heal damage from sound copies, and restore redundancy",
    .details = "Replace damaged files from sound copies, restore redundancy, and make the "
               "directories given here the store's: name all that survive, and empty ones to stand "
               "in for the lost. Deletes no data. The exit status is 1 if a fault remains.",
    .activity = "repairing",
    .run = run_repair,
};

static cairn_status run_drain(cairn_store *store, const struct arguments *arguments,
                              cairn_error *error) {
    cairn_names leaving = texts_of(arguments, OPT_LEAVING);
    cairn_status status = cairn_drain(store, leaving.items, leaving.count, error);
    if (status == CAIRN_OK)
        say("The other directories have everything. Those that leave may be deleted.");
    free((void *)leaving.items);
    return status;
}

const struct verb drain_verb = {
    .name = "drain",
    .operands = {"STORE"},
    .options = OPTIONS(OPT_LEAVING, OPT_PROGRESS),
    .required = OPT_LEAVING,
    .summary = "move the data of directories that leave to the others",
    .details =
        "Shrink the store: copy what the leaving directories hold to the others, and take them "
        "off its list. Name every directory, those that leave too. Nothing is deleted in them.",
    .activity = "draining",
    .run = run_drain,
};
