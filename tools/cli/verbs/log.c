/* log: the history as a table, a chart or JSON; one tensor through time; the first bad version. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "chart.h"
#include "graph.h"
#include "json.h"
#include "safetensors/failure.h"
#include "text.h"
#include "verb.h"
#include "views.h"
#include "words.h"

enum { METRIC_COLUMNS = 5, NOTE_BYTES = 60 };

/* A version to show and, with --tensor, that tensor in it. */
struct entry {
    const cairn_version_info *version;
    const cairn_tensor_info *tensor;
};

struct log {
    const struct arguments *arguments;
    cairn_history *whole; /* Unfiltered, for the graph, or NULL if the filter leaves no gaps. */
    cairn_history *filtered;
    cairn_listing *trace;
    struct entry *entries; /* Newest first. */
    size_t count;
};

static const uint64_t *count_bound(const struct arguments *arguments, enum option option) {
    const struct setting *setting = setting_of(arguments, option);
    return setting != NULL ? &setting->count : NULL;
}

static const double *number_bound(const struct arguments *arguments, enum option option) {
    const struct setting *setting = setting_of(arguments, option);
    return setting != NULL ? &setting->number : NULL;
}

static void choose_entries(struct log *log) {
    uint64_t limit = count_of(log->arguments, OPT_LIMIT, UINT64_MAX);
    log->entries = must(calloc(log->filtered->count + 1, sizeof *log->entries));
    size_t traced = 0;
    for (size_t i = 0; i < log->filtered->count && log->count < limit; i++) {
        const cairn_version_info *version = log->filtered->items[i];
        if (log->trace == NULL) log->entries[log->count++] = (struct entry){.version = version};
        for (; log->trace != NULL && traced < log->trace->count; traced++) {
            const cairn_tensor_info *tensor = log->trace->items[traced];
            if (tensor->version < version->version) break;
            if (tensor->version == version->version) {
                log->entries[log->count++] = (struct entry){version, tensor};
                break;
            }
        }
    }
}

/* Whether versions may be left out between those that are shown. The graph must know of them. */
static bool leaves_gaps(const struct arguments *arguments) {
    bool has_bounds = has(arguments, OPT_FROM) || has(arguments, OPT_TO);
    return has(arguments, OPT_METRIC_FILTER) || (has_bounds && has(arguments, OPT_ALL));
}

static cairn_status read_log(cairn_store *store, struct log *log, cairn_error *error) {
    const struct arguments *arguments = log->arguments;
    const char *tensor = text_of(arguments, OPT_TENSOR);
    const cairn_log_options filter = {.size = sizeof filter,
                                      .first_iteration = count_bound(arguments, OPT_FROM),
                                      .last_iteration = count_bound(arguments, OPT_TO),
                                      .metric = text_of(arguments, OPT_METRIC_FILTER),
                                      .above = number_bound(arguments, OPT_ABOVE),
                                      .below = number_bound(arguments, OPT_BELOW),
                                      .all = has(arguments, OPT_ALL),
                                      .limit =
                                          tensor == NULL ? count_of(arguments, OPT_LIMIT, 0) : 0};
    cairn_status status =
        tensor != NULL ? cairn_trace(store, tensor, &log->trace, error) : CAIRN_OK;
    const cairn_log_options whole = {.size = sizeof whole, .all = filter.all};
    if (status == CAIRN_OK && leaves_gaps(arguments))
        status = cairn_log(store, &whole, &log->whole, error);
    if (status == CAIRN_OK) status = cairn_log(store, &filter, &log->filtered, error);
    if (status == CAIRN_OK) choose_entries(log);
    return status;
}

/* ---- Tables ---------------------------------------------------------------------------------- */

/* The metrics that get columns: the first few found, going back from the newest version. */
struct metric_names {
    const char *items[METRIC_COLUMNS];
    size_t count;
    bool more;
};

static void add_metric_name(struct metric_names *names, const char *name) {
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(names->items[i], name) == 0) return;
    }
    names->more = names->count == METRIC_COLUMNS;
    if (!names->more) names->items[names->count++] = name;
}

static struct metric_names metric_names_of(const struct log *log) {
    struct metric_names names = {0};
    const char *asked = text_of(log->arguments, OPT_METRIC_FILTER);
    if (asked != NULL) add_metric_name(&names, asked);
    for (size_t i = 0; i < log->count; i++) {
        const cairn_version_info *version = log->entries[i].version;
        for (size_t j = 0; j < version->metric_count; j++)
            add_metric_name(&names, version->metrics[j].name);
    }
    return names;
}

/* The last cell of a row: the version's marks, then the start of its note's first line. */
static char *remarks_of(const cairn_version_info *version) {
    struct builder remarks;
    builder_begin(&remarks);
    char *marks = marks_of_version(version);
    if (marks[0] != '\0') builder_add(&remarks, "", "(%s)", marks);
    free(marks);
    if (version->note != NULL) {
        const char *note = version->note;
        size_t length = strcspn(note, "\r\n");
        if (length > NOTE_BYTES) length = NOTE_BYTES;
        while (length > 0 && (note[length] & 0xc0) == 0x80) length--;
        builder_add(&remarks, " ", "%.*s%s", (int)length, note,
                    note[length] ? glyph("…", "...") : "");
    }
    return builder_end(&remarks);
}

static void add_version_cells(struct table *table, const cairn_version_info *version,
                              const struct metric_names *names) {
    table_cell(table, "@%" PRIu64, version->version);
    table_cell(table, "%" PRIu64, version->iteration);
    for (size_t i = 0; i < names->count; i++) {
        const cairn_metric *metric = metric_of_version(version, names->items[i]);
        table_cell(table, "%s", metric != NULL ? as_number(metric->value).text : "");
    }
    table_cell(table, "%s", as_time(version->time).text);
    table_cell(table, "%s", as_bytes(version->logical_bytes).text);
    table_cell(table, "%s", as_bytes(version->stored_bytes).text);
    table_take(table, remarks_of(version));
}

static void print_versions(const struct log *log) {
    struct metric_names names = metric_names_of(log);
    struct table table = {0};
    table_column(&table, "", LEFT);
    table_column(&table, "VERSION", RIGHT);
    table_column(&table, "ITERATION", RIGHT);
    for (size_t i = 0; i < names.count; i++) table_column(&table, names.items[i], ON_POINT);
    table_column(&table, "SAVED", LEFT);
    table_column(&table, "SIZE", RIGHT);
    table_column(&table, "STORED", RIGHT);
    table_column(&table, "", LEFT);
    struct graph graph = {0};
    const cairn_history *whole = log->whole != NULL ? log->whole : log->filtered;
    for (size_t i = 0, shown = 0; i < whole->count && shown < log->count; i++) {
        const cairn_version_info *version = whole->items[i];
        if (version->version != log->entries[shown].version->version) {
            graph_skip(&graph, version);
            continue;
        }
        table_row(&table, style_of_version(version));
        table_take(&table, graph_draw(&graph, version));
        add_version_cells(&table, version, &names);
        shown++;
    }
    graph_free(&graph);
    table_finish(&table);
    if (names.more)
        say_styled(DIM, "There are more metrics: see --metric NAME, --json or `cairn show`.");
}

static void print_trace(const struct log *log) {
    struct table table = {0};
    table_column(&table, "VERSION", RIGHT);
    table_column(&table, "ITERATION", RIGHT);
    table_column(&table, "NAME", LEFT);
    add_tensor_columns(&table);
    for (size_t i = 0; i < log->count; i++) {
        const cairn_tensor_info *tensor = log->entries[i].tensor;
        table_row(&table, tensor->statistics != NULL && tensor->statistics->bad ? RED : PLAIN);
        table_cell(&table, "@%" PRIu64, tensor->version);
        table_cell(&table, "%" PRIu64, tensor->iteration);
        table_cell(&table, "%s", tensor->name);
        add_tensor_cells(&table, tensor);
    }
    table_finish(&table);
}

static void print_json(const struct log *log) {
    json_t *array = json_array();
    for (size_t i = 0; i < log->count; i++) {
        json_t *object = json_of_version(log->entries[i].version);
        if (log->trace != NULL) json_put(object, "tensor", json_of_tensor(log->entries[i].tensor));
        json_push(array, object);
    }
    json_print(array);
}

/* ---- The chart ------------------------------------------------------------------------------- */

static const double *statistic_named(const cairn_statistics *statistics, const char *name) {
    if (statistics == NULL) return NULL;
    if (strcmp(name, "min") == 0) return &statistics->min;
    if (strcmp(name, "max") == 0) return &statistics->max;
    return strcmp(name, "norm") == 0 ? &statistics->norm : NULL;
}

static bool point_of(const struct entry *entry, const char *name, struct point *point) {
    point->iteration = entry->version->iteration;
    if (entry->tensor == NULL) {
        const cairn_metric *metric = metric_of_version(entry->version, name);
        if (metric != NULL) point->value = metric->value;
        return metric != NULL;
    }
    const cairn_statistics *statistics = entry->tensor->statistics;
    const double *value = statistic_named(statistics, name);
    /* Statistics cover only finite elements, so plotting them would hide NaNs and infinities. */
    if (value != NULL) point->value = statistics->bad ? NAN : *value;
    return value != NULL;
}

static cairn_status nothing_to_plot(const struct log *log, const char *name, cairn_error *error) {
    if (log->trace != NULL && log->count > 0) {
        return failure(error, CAIRN_NOT_FOUND,
                       "\"%s\" has no statistics: only floats of 8 bits or more do",
                       log->entries[0].tensor->name);
    }
    struct metric_names names = metric_names_of(log);
    struct builder list;
    builder_begin(&list);
    for (size_t i = 0; i < names.count; i++) builder_add(&list, ", ", "\"%s\"", names.items[i]);
    if (names.more) builder_add(&list, ", ", "...");
    char *known = builder_end(&list);
    failure_set(error, CAIRN_NOT_FOUND, 0, "no version here has the metric \"%s\"%s%s", name,
                names.count > 0 ? "; they have " : "", known);
    free(known);
    return CAIRN_NOT_FOUND;
}

static cairn_status print_chart(const struct log *log, const char *name, cairn_error *error) {
    struct point *points = must(calloc(log->count + 1, sizeof *points));
    size_t count = 0;
    for (size_t i = log->count; i-- > 0;) count += point_of(&log->entries[i], name, &points[count]);
    struct builder title;
    builder_begin(&title);
    builder_add(&title, "", "%s", name);
    if (log->trace != NULL) builder_add(&title, " of ", "%s", text_of(log->arguments, OPT_TENSOR));
    char *text = builder_end(&title);
    if (count > 0) chart_print(text, points, count);
    free(text);
    free(points);
    return count > 0 ? CAIRN_OK : nothing_to_plot(log, name, error);
}

/* ---- The verb -------------------------------------------------------------------------------- */

static cairn_status print_first_bad(cairn_store *store, const struct arguments *arguments,
                                    cairn_error *error) {
    const char *name = text_of(arguments, OPT_TENSOR);
    cairn_listing *bad = NULL;
    cairn_status status = cairn_first_bad(store, name, &bad, error);
    if (status != CAIRN_OK) return status;
    if (has(arguments, OPT_JSON)) {
        json_t *array = json_array();
        if (bad->count > 0) json_push(array, json_of_listing(bad));
        json_print(array);
    } else if (bad->count == 0) {
        say("No version on the head's line has a NaN or new infinities%s%s.", name ? " in " : "",
            name ? name : "");
    } else {
        say("The first bad version is %s, with %s:", as_version(bad->version).text,
            as_count(bad->count, "bad tensor").text);
        say_blank();
        print_tensors(bad);
    }
    cairn_free(bad);
    return CAIRN_OK;
}

static cairn_status print_log(const struct log *log, cairn_error *error) {
    const char *plotted = text_of(log->arguments, OPT_PLOT);
    if (plotted != NULL) return print_chart(log, plotted, error);
    if (has(log->arguments, OPT_JSON)) {
        print_json(log);
    } else if (log->count == 0) {
        bool filters =
            log->whole != NULL || has(log->arguments, OPT_FROM) || has(log->arguments, OPT_TO);
        say("%s", filters ? "No version matches." : "The store has no version yet.");
    } else if (log->trace != NULL) {
        print_trace(log);
    } else {
        print_versions(log);
    }
    return CAIRN_OK;
}

static cairn_status run_log(cairn_store *store, const struct arguments *arguments,
                            cairn_error *error) {
    if (has(arguments, OPT_FIRST_BAD)) return print_first_bad(store, arguments, error);
    struct log log = {.arguments = arguments};
    cairn_status status = read_log(store, &log, error);
    if (status == CAIRN_OK) status = print_log(&log, error);
    cairn_free(log.whole);
    cairn_free(log.filtered);
    cairn_free(log.trace);
    free(log.entries);
    return status;
}

static const char *check_log(const struct arguments *arguments) {
    const char *plotted = text_of(arguments, OPT_PLOT);
    bool traces = has(arguments, OPT_TENSOR);
    bool has_metric = has(arguments, OPT_METRIC_FILTER);
    if ((has(arguments, OPT_ABOVE) || has(arguments, OPT_BELOW)) && !has_metric) {
        return "--above and --below need --metric NAME";
    }
    if (has(arguments, OPT_FIRST_BAD) &&
        (plotted || has_metric || has(arguments, OPT_ALL) || has(arguments, OPT_FROM) ||
         has(arguments, OPT_TO) || has(arguments, OPT_LIMIT))) {
        return "--first-bad searches the whole of the head's line, and goes only with --tensor and "
               "--json";
    }
    if (has(arguments, OPT_ALL) && (plotted || traces)) {
        return "--plot and --tensor follow the head's line, and do not go with --all";
    }
    if (plotted && has(arguments, OPT_JSON)) return "--plot does not go with --json";
    if (plotted && traces && statistic_named(&(cairn_statistics){0}, plotted) == NULL) {
        return "with --tensor, --plot needs min, max or norm";
    }
    return NULL;
}

const struct verb log_verb = {
    .name = "log",
    .operands = {"STORE"},
    .options = OPTIONS(OPT_ALL, OPT_FROM, OPT_TO, OPT_METRIC_FILTER, OPT_ABOVE, OPT_BELOW,
                       OPT_LIMIT, OPT_TENSOR, OPT_FIRST_BAD, OPT_PLOT, OPT_JSON),
    .summary = "list the history, chart a metric, or follow a tensor",
    .details = "List the versions on the head's line, newest first, without reading tensor data. "
               "SIZE is that of the state, and STORED is what the save wrote. A bad version has a "
               "NaN, or a tensor with more infinities than it first had.",
    .check = check_log,
    .run = run_log,
};
