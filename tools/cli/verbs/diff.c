/* diff: what changed between two versions. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "json.h"
#include "table.h"
#include "text.h"
#include "verb.h"
#include "words.h"

static const struct {
    const char *name;
    enum style style;
} kinds[] = {
    [CAIRN_UNCHANGED] = {"unchanged", DIM},  [CAIRN_CHANGED] = {"changed", PLAIN},
    [CAIRN_ADDED] = {"added", GREEN},        [CAIRN_REMOVED] = {"removed", RED},
    [CAIRN_RESHAPED] = {"reshaped", YELLOW}, [CAIRN_RETYPED] = {"retyped", YELLOW},
};

enum { KINDS = sizeof kinds / sizeof *kinds };

static const cairn_tensor_info *newest_of(const cairn_change *change) {
    return change->after != NULL ? change->after : change->before;
}

static char *dtype_and_shape_of(const cairn_tensor_info *tensor) {
    struct builder form;
    builder_begin(&form);
    if (tensor != NULL && tensor->is_value) {
        builder_add(&form, "", "value of %s", as_count(tensor->bytes, "byte").text);
    } else if (tensor != NULL) {
        builder_add(&form, "", "%s %s", cairn_dtype_name(tensor->dtype),
                    as_shape(tensor->ndim, tensor->shape).text);
    }
    if (tensor != NULL && tensor->part_count > 0) {
        builder_add(&form, " ", "on %s", as_count(tensor->part_count, "rank").text);
    }
    return builder_end(&form);
}

/* Formats "before -> after", or only one side if the other is absent or equal. Frees neither. */
static void add_transition(struct table *table, const char *before, const char *after) {
    if (before[0] != '\0' && after[0] != '\0' && strcmp(before, after) != 0) {
        table_cell(table, "%s %s %s", before, glyph("→", "->"), after);
    } else {
        table_cell(table, "%s", after[0] != '\0' ? after : before);
    }
}

static void add_measures(struct table *table, const cairn_change *change) {
    uint64_t elements = change->after->bytes / ((cairn_dtype_bits(change->after->dtype) + 7) / 8);
    table_cell(table, "%" PRIu64, change->elements);
    table_cell(table, "%.3g%%", 100 * (double)change->elements / (double)elements);
    if (isnan(change->largest)) return;
    table_cell(table, "%.4g", change->largest);
    table_cell(table, "%.4g", change->norm);
}

static void add_change(struct table *table, const cairn_change *change) {
    table_row(table, kinds[change->kind].style);
    table_cell(table, "%s", kinds[change->kind].name);
    /* If the saved names differ only in their wrappers, show the canonical name. */
    bool respelled =
        change->before && change->after && strcmp(change->before->name, change->after->name) != 0;
    table_cell(table, "%s", respelled ? change->after->canonical : newest_of(change)->name);
    char *before = dtype_and_shape_of(change->before);
    char *after = dtype_and_shape_of(change->after);
    add_transition(table, before, after);
    free(before);
    free(after);
    if (change->after != NULL && change->elements > 0) add_measures(table, change);
}

static int by_name_with_numbers(const void *left, const void *right) {
    const cairn_change *a = *(const cairn_change *const *)left;
    const cairn_change *b = *(const cairn_change *const *)right;
    int order = strverscmp(newest_of(a)->canonical, newest_of(b)->canonical);
    if (order == 0) order = strcmp(newest_of(a)->name, newest_of(b)->name);
    return order != 0 ? order : (int)b->kind - (int)a->kind;
}

static void print_totals(const cairn_changes *changes) {
    size_t counts[KINDS] = {0};
    for (size_t i = 0; i < changes->count; i++) counts[changes->items[i]->kind]++;
    struct builder totals;
    builder_begin(&totals);
    for (size_t kind = CAIRN_CHANGED; kind < KINDS; kind++) {
        if (counts[kind] > 0) builder_add(&totals, ", ", "%zu %s", counts[kind], kinds[kind].name);
    }
    builder_add(&totals, ", ", "%zu unchanged", counts[CAIRN_UNCHANGED]);
    char *text = builder_end(&totals);
    say("From %s to %s: %s.", as_version(changes->before).text, as_version(changes->after).text,
        text);
    free(text);
}

static void print_changes(const cairn_changes *changes, bool unchanged_too) {
    const cairn_change **shown = must(calloc(changes->count + 1, sizeof *shown));
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++) {
        if (unchanged_too || changes->items[i]->kind != CAIRN_UNCHANGED)
            shown[count++] = changes->items[i];
    }
    qsort(shown, count, sizeof *shown, by_name_with_numbers);
    struct table table = {0};
    table_column(&table, "CHANGE", LEFT);
    table_column(&table, "NAME", LEFT);
    table_column(&table, "TYPE", LEFT);
    table_column(&table, "ELEMENTS", RIGHT);
    table_column(&table, "SHARE", RIGHT);
    table_column(&table, "LARGEST", ON_POINT);
    table_column(&table, "NORM", ON_POINT);
    for (size_t i = 0; i < count; i++) add_change(&table, shown[i]);
    table_finish(&table);
    free(shown);
    if (count > 0) say_blank();
    print_totals(changes);
}

static json_t *json_of_change(const cairn_change *change, bool measured) {
    json_t *object = json_object();
    json_put(object, "name", json_of_text(newest_of(change)->canonical));
    json_put(object, "kind", json_of_text(kinds[change->kind].name));
    if (measured && (change->kind == CAIRN_UNCHANGED || change->elements > 0)) {
        json_put(object, "elements", json_of_count(change->elements));
    }
    if (!isnan(change->largest)) {
        json_put(object, "largest", json_of_number(change->largest));
        json_put(object, "norm", json_of_number(change->norm));
    }
    json_put(object, "before", json_of_tensor(change->before));
    json_put(object, "after", json_of_tensor(change->after));
    return object;
}

static json_t *json_of_changes(const cairn_changes *changes, bool measured) {
    json_t *items = json_array();
    for (size_t i = 0; i < changes->count; i++)
        json_push(items, json_of_change(changes->items[i], measured));
    json_t *object = json_object();
    json_put(object, "before", json_of_version(changes->before));
    json_put(object, "after", json_of_version(changes->after));
    json_put(object, "changes", items);
    return object;
}

static cairn_status run_diff(cairn_store *store, const struct arguments *arguments,
                             cairn_error *error) {
    const cairn_diff_options options = {.size = sizeof options,
                                        .measure = has(arguments, OPT_MEASURE)};
    cairn_changes *changes = NULL;
    cairn_status status = cairn_diff(store, arguments->operands[1], arguments->operands[2],
                                     &options, &changes, error);
    if (status != CAIRN_OK) return status;
    if (has(arguments, OPT_JSON)) {
        json_print(json_of_changes(changes, options.measure));
    } else {
        print_changes(changes, has(arguments, OPT_UNCHANGED));
    }
    cairn_free(changes);
    return CAIRN_OK;
}

const struct verb diff_verb = {
    .name = "diff",
    .operands = {"STORE", "VERSION", "VERSION"},
    .options = OPTIONS(OPT_MEASURE, OPT_UNCHANGED, OPT_PROGRESS, OPT_JSON),
    .summary = "compare two versions, tensor by tensor",
    .details = "List the tensors and values that were added, removed, reshaped, retyped or changed "
               "from the first version to the second. They are matched by canonical name and "
               "compared by bytes, whatever their shardings. A difference is not a failure: the "
               "exit status is 0.",
    .activity = "comparing",
    .open_ended = true,
    .run = run_diff,
};
