/* A selector is the text that names a version; cairn.h gives its grammar. Tags, notes and the names
 * of metrics are checked here too, since a tag must never look like another selector. */
#ifndef CAIRN_HISTORY_SELECTOR_H
#define CAIRN_HISTORY_SELECTOR_H

#include "history/page.h"

struct selector {
    enum {
        SELECT_LATEST,
        SELECT_CLEAN,
        SELECT_ITERATION,
        SELECT_NUMBER,
        SELECT_ID,
        SELECT_MIN,
        SELECT_MAX,
        SELECT_TAG
    } kind;
    uint64_t number;  /* The iteration, the version's number or its id. */
    const char *name; /* Of the metric or tag, within the parsed text. */
    bool only_full;   /* For a selector that chooses: pass over partial versions. */
};

/* Whether it chooses among the versions on the head's line, and does not name one. */
static inline bool selector_chooses(const struct selector *selector) {
    return selector->kind == SELECT_LATEST || selector->kind == SELECT_CLEAN ||
           selector->kind == SELECT_MIN || selector->kind == SELECT_MAX;
}

/* NULL is "latest". */
cairn_status selector_parse(const char *text, struct selector *selector, cairn_error *error);

/* Find the version that a selector names. In an archive, "latest" is the newest archived version on
 * the head's line. CAIRN_EMPTY if there is no version at all. CAIRN_NOT_FOUND, naming the nearest
 * ones, if none answers or if `needs_data` and no tier keeps its data.
 *
 * The version need not be resident, unless it has data. A selector that chooses needs no `pages`.
 */
cairn_status selector_resolve(const struct selector *selector, const struct catalog *catalog,
                              const struct page_source *pages, bool needs_data,
                              const struct version **version, cairn_error *error);

/* For a min or max selector: false if the version lacks the metric, or it is NaN. Otherwise
 * `score` is lower for better versions. */
bool selector_score(const struct selector *selector, const struct version *version, double *score);

cairn_status check_tag(const char *tag, cairn_error *error);
cairn_status check_note(const char *note, cairn_error *error);
cairn_status check_metrics(const cairn_metric *metrics, size_t count, cairn_error *error);

#endif
