#include "history/selector.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "history/partial.h"
#include "history/walk.h"

static bool parse_number(const char *text, uint64_t *number) {
    *number = 0;
    for (const char *digit = text; *digit != '\0'; digit++) {
        if (*digit < '0' || *digit > '9' || __builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, (uint64_t)(*digit - '0'), number)) {
            return false;
        }
    }
    return *text != '\0';
}

static bool parse_id(const char *text, uint64_t *id) {
    *id = strtoull(text, NULL, 16);
    return strlen(text) == ID_DIGITS && strspn(text, "0123456789abcdef") == ID_DIGITS;
}

/* Not isalpha(), whose answer depends on the locale. Any other script counts as letters. */
static bool is_letter(unsigned char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c >= 0x80;
}

static bool is_label(const char *text) {
    return text != NULL && text[0] != '\0' && strnlen(text, CAIRN_MAX_LABEL + 1) <= CAIRN_MAX_LABEL;
}

static bool is_tag(const char *text) {
    if (!is_label(text) || !is_letter((unsigned char)text[0])) return false;
    for (const unsigned char *c = (const unsigned char *)text; *c != '\0'; c++) {
        if (*c <= ' ' || *c == 0x7f || *c == ':') return false;
    }
    return strcmp(text, "latest") != 0 && strcmp(text, "clean") != 0;
}

cairn_status check_tag(const char *tag, cairn_error *error) {
    if (is_tag(tag)) return CAIRN_OK;
    return fail(error, CAIRN_INVALID,
                "\"%.80s\" cannot be a tag: one starts with a letter, has at most %d bytes and no "
                "colon or white space, and is not \"latest\" or \"clean\"",
                tag != NULL ? tag : "", CAIRN_MAX_LABEL);
}

cairn_status check_note(const char *note, cairn_error *error) {
    if (note == NULL || strnlen(note, CAIRN_MAX_TEXT + 1) <= CAIRN_MAX_TEXT) return CAIRN_OK;
    return fail(error, CAIRN_INVALID, "the note is longer than %d bytes", CAIRN_MAX_TEXT);
}

cairn_status check_metrics(const cairn_metric *metrics, size_t count, cairn_error *error) {
    if (count > CAIRN_MAX_METRICS) {
        return fail(error, CAIRN_INVALID, "a version has at most %d metrics", CAIRN_MAX_METRICS);
    }
    if (count > 0 && metrics == NULL) return fail(error, CAIRN_INVALID, "the metrics are NULL");
    for (size_t i = 0; i < count; i++) {
        if (!is_label(metrics[i].name)) {
            return fail(error, CAIRN_INVALID, "a metric needs a name of 1 to %d bytes",
                        CAIRN_MAX_LABEL);
        }
        for (size_t j = 0; j < i; j++) {
            if (strcmp(metrics[i].name, metrics[j].name) != 0) continue;
            return fail(error, CAIRN_INVALID, "the metric \"%s\" is given twice", metrics[i].name);
        }
    }
    return CAIRN_OK;
}

static cairn_status parse(const char *text, struct selector *selector, cairn_error *error) {
    *selector = (struct selector){.kind = SELECT_LATEST};
    if (text == NULL || strcmp(text, "latest") == 0) return CAIRN_OK;
    if (strcmp(text, "clean") == 0) {
        selector->kind = SELECT_CLEAN;
    } else if (parse_number(text, &selector->number)) {
        selector->kind = SELECT_ITERATION;
    } else if (text[0] == '@' && parse_number(text + 1, &selector->number)) {
        selector->kind = SELECT_NUMBER;
    } else if (strncmp(text, "id:", 3) == 0 && parse_id(text + 3, &selector->number)) {
        selector->kind = SELECT_ID;
    } else if (strncmp(text, "min:", 4) == 0 && is_label(text + 4)) {
        *selector = (struct selector){.kind = SELECT_MIN, .name = text + 4};
    } else if (strncmp(text, "max:", 4) == 0 && is_label(text + 4)) {
        *selector = (struct selector){.kind = SELECT_MAX, .name = text + 4};
    } else if (is_tag(text)) {
        *selector = (struct selector){.kind = SELECT_TAG, .name = text};
    } else {
        return fail(error, CAIRN_INVALID,
                    "\"%.80s\" is no selector; use latest, clean, an iteration, @VERSION, "
                    "id:ID, min:METRIC, max:METRIC or a tag",
                    text);
    }
    return CAIRN_OK;
}

cairn_status selector_parse(const char *text, struct selector *selector, cairn_error *error) {
    static const char prefix[] = "full:";
    bool only_full = text != NULL && strncmp(text, prefix, strlen(prefix)) == 0;
    cairn_status status = parse(only_full ? text + strlen(prefix) : text, selector, error);
    selector->only_full = only_full;
    if (status != CAIRN_OK || !only_full || selector_chooses(selector)) return status;
    return fail(
        error, CAIRN_INVALID,
        "\"%.80s\" is no selector; only latest, clean, min: and max: can follow full:", text);
}

bool selector_score(const struct selector *selector, const struct version *version, double *score) {
    const cairn_metric *metric = version_metric(version, selector->name);
    if (metric == NULL || isnan(metric->value)) return false;
    *score = selector->kind == SELECT_MIN ? metric->value : -metric->value;
    return true;
}

static const struct version *search_line(const struct selector *selector,
                                         const struct catalog *catalog) {
    const struct version *best = NULL;
    double best_score = 0;
    for (const struct version *v = catalog_head(catalog); v != NULL;
         v = catalog_parent(catalog, v)) {
        double score = 0;
        if (selector->only_full && version_is_partial(catalog, v)) continue;
        if (selector->kind == SELECT_LATEST) {
            bool was_deleted = v->data[OWN_TIER] == DATA_PRUNED && !version_is_kept_anywhere(v);
            if (selector->only_full && was_deleted) continue;
            if (!catalog->is_archive || version_is_whole(v)) return v;
        } else if (selector->kind == SELECT_CLEAN) {
            if (v->clean && version_has_data(catalog, v)) return v;
        } else if (version_has_data(catalog, v) && selector_score(selector, v, &score) &&
                   (best == NULL || score < best_score)) {
            best = v;
            best_score = score;
        }
    }
    return best;
}

static void name_version(const char *before, const struct version *version, cairn_error *error) {
    error_append(error, "%s%s", before, version_text(version).text);
}

/* Name the versions with data that lie on either side of an iteration, on the head's line. */
static void name_nearest(const struct catalog *catalog, uint64_t iteration, cairn_error *error) {
    const struct version *above = NULL;
    const struct version *below = catalog_head(catalog);
    for (; below != NULL; below = catalog_parent(catalog, below)) {
        if (version_has_data(catalog, below) && below->iteration <= iteration) break;
        if (version_has_data(catalog, below)) above = below;
    }
    if (below != NULL) name_version("; the nearest with data: ", below, error);
    if (above != NULL) {
        name_version(below != NULL ? " and " : "; the nearest with data: ", above, error);
    }
}

static void explain_iteration(const struct catalog *catalog, uint64_t iteration,
                              cairn_error *error) {
    error_set(error, CAIRN_NOT_FOUND, "the head's line has no iteration %" PRIu64, iteration);
    for (size_t i = catalog->version_count; i > 0; i--) {
        if (catalog->versions[i - 1].iteration != iteration) continue;
        error_append(error, ", but another branch has it as @%" PRIu64,
                     catalog->versions[i - 1].number);
        break;
    }
}

static void explain_tag(const struct catalog *catalog, const char *name, cairn_error *error) {
    enum { LISTED = 8 };
    error_set(error, CAIRN_NOT_FOUND, "no version has the tag \"%s\"", name);
    for (size_t i = 0, listed = 0; i < catalog->tag_count && listed < LISTED; i++) {
        if (catalog->tags[i].version == 0) continue;
        error_append(error, "%s%s", listed++ == 0 ? "; tags: " : ", ", catalog->tags[i].name);
    }
}

static void explain_metric(const struct catalog *catalog, const char *name, cairn_error *error) {
    enum { LISTED = 8 };
    const struct version *head = catalog_head(catalog);
    error_set(error, CAIRN_NOT_FOUND,
              "no version with data on the head's line has a number for the metric \"%s\"", name);
    for (size_t i = 0; i < head->metric_count && i < LISTED; i++) {
        error_append(error, "%s%s", i == 0 ? "; the head has: " : ", ", head->metrics[i].name);
    }
}

static void explain(const struct selector *selector, const struct catalog *catalog,
                    cairn_error *error) {
    if (selector->only_full) {
        error_set(error, CAIRN_NOT_FOUND, "no full version on the head's line fits the selector");
    } else if (selector->kind == SELECT_ITERATION) {
        explain_iteration(catalog, selector->number, error);
    } else if (selector->kind == SELECT_NUMBER && catalog_page_of(catalog, selector->number)) {
        error_set(error, CAIRN_NOT_FOUND, "the record of @%" PRIu64 " is lost", selector->number);
    } else if (selector->kind == SELECT_NUMBER) {
        error_set(error, CAIRN_NOT_FOUND, "there is no version @%" PRIu64 ", only @1 to @%" PRIu64,
                  selector->number, catalog_last_number(catalog));
    } else if (selector->kind == SELECT_ID) {
        error_set(error, CAIRN_NOT_FOUND, "no version has the id %s",
                  id_text(selector->number).text);
    } else if (selector->kind == SELECT_TAG) {
        explain_tag(catalog, selector->name, error);
    } else if (selector->kind == SELECT_LATEST) {
        error_set(error, CAIRN_NOT_FOUND, "no version on the head's line has been archived");
    } else if (selector->kind == SELECT_CLEAN) {
        error_set(error, CAIRN_NOT_FOUND, "no version with data on the head's line is clean");
    } else {
        explain_metric(catalog, selector->name, error);
    }
    name_nearest(catalog, selector->kind == SELECT_ITERATION ? selector->number : UINT64_MAX,
                 error);
}

static cairn_status search(const struct selector *selector, const struct catalog *catalog,
                           const struct page_source *pages, const struct version **version,
                           cairn_error *error) {
    if (selector->kind == SELECT_NUMBER)
        return walk_to_number(catalog, pages, selector->number, version, error);
    if (selector->kind == SELECT_ID)
        return walk_to_id(catalog, pages, selector->number, version, error);
    if (selector->kind == SELECT_ITERATION) {
        struct walk walk = walk_begin(catalog, pages, true);
        walk.lowest_iteration = walk.highest_iteration = selector->number;
        return walk_next(&walk, version, error);
    }
    if (selector->kind == SELECT_TAG) {
        const struct tag *tag = catalog_tag(catalog, selector->name);
        *version = tag != NULL ? catalog_version(catalog, tag->version) : NULL;
    } else {
        *version = search_line(selector, catalog);
    }
    return CAIRN_OK;
}

static const char *why_no_data(const struct catalog *catalog, const struct version *version) {
    if (version->data[OWN_TIER] == DATA_NONE && catalog->is_archive) return "has not been archived";
    if (catalog->is_archive || version->data[OTHER_TIER] != DATA_WHOLE) return "was pruned";
    return "is only in the archive; name that too (archive, --archive)";
}

cairn_status selector_resolve(const struct selector *selector, const struct catalog *catalog,
                              const struct page_source *pages, bool needs_data,
                              const struct version **version, cairn_error *error) {
    if (catalog_head(catalog) == NULL) return fail(error, CAIRN_EMPTY, "no version has been saved");
    cairn_status status = search(selector, catalog, pages, version, error);
    if (status != CAIRN_OK) return status;
    if (*version == NULL) {
        explain(selector, catalog, error);
        return CAIRN_NOT_FOUND;
    }
    if (needs_data && !version_is_kept(*version) && !version_is_in_archive(catalog, *version)) {
        error_set(error, CAIRN_NOT_FOUND, "the data of %s %s", version_text(*version).text,
                  why_no_data(catalog, *version));
        name_nearest(catalog, (*version)->iteration, error);
        return CAIRN_NOT_FOUND;
    }
    return CAIRN_OK;
}
