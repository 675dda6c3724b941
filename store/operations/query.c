#include "operations/query.h"

#include "base/numbers.h"
#include "base/result.h"
#include "history/partial.h"
#include "history/walk.h"
#include "load/fallback.h"
#include "model/match.h"
#include "model/thinning.h"
#include "operations/results.h"
#include "sites/pages.h"

struct query {
    cairn_store *store;
    const struct index *index; /* Of the version being visited. */
    cairn_listing *listing;
    struct buffer items;
    const struct rules *rules; /* NULL until they are first needed. */
    /* For following one name. Its match is kept while versions share a layout. */
    const char *name;
    struct hash matched_in;
    size_t match;
    bool ever_matched;
    bool lacks_statistics; /* Of some version without data. */
    bool was_repeated;
};

static cairn_status query_begin(cairn_store *store, struct query *query, cairn_error *error) {
    query->store = store;
    query->listing = result_new(sizeof *query->listing);
    return keep_failure(
        query->listing != NULL ? CAIRN_OK : CAIRN_NO_MEMORY,
        group_vote(handle_group(store->handle), result_status(query->listing, error), error));
}

/* The status may be this rank's alone. */
static cairn_status query_end(cairn_store *store, struct query *query, cairn_status status,
                              cairn_listing **listing, cairn_error *error) {
    if (status == CAIRN_OK) {
        struct arena *arena = result_arena(query->listing);
        query->listing->count = buffer_count(&query->items, const cairn_tensor_info *);
        query->listing->items = arena_copy(arena, query->items.data, query->items.size);
        arena->failed |= query->items.failed;
        status = result_status(query->listing, error);
    }
    status = group_vote(handle_group(store->handle), status, error);
    buffer_free(&query->items);
    *listing = result_if(status, query->listing);
    return status;
}

/* Local, as are the next two. A failure is left in the arena, for query_end(). */
static void add_tensor(struct query *query, const struct version *version, size_t tensor) {
    struct arena *arena = result_arena(query->listing);
    cairn_error ignored;
    if (query->rules == NULL &&
        tier_rules(query->store->nodes, &query->rules, &ignored) != CAIRN_OK)
        arena->failed = true;
    const cairn_tensor_info *info = describe_tensor(arena, query->index, query->rules, version,
                                                    &query->index->layout.tensors[tensor]);
    put_bytes(&query->items, &info, sizeof(const cairn_tensor_info *));
}

static void name_version(struct query *query, const struct version *version) {
    const struct tier *tier = query->store->nodes;
    struct arena *arena = result_arena(query->listing);
    query->listing->version = describe_version(arena, tier_catalog(tier),
                                               catalog_line(tier_catalog(tier), arena), version);
}

static void explain(const struct version *version, cairn_error *error) {
    error_prefix(error, "cannot read %s: ", version_text(version).text);
}

static cairn_status fetch_index(void *context, struct tier *source, const struct version *version,
                                cairn_error *error) {
    ((struct query *)context)->index = tier_index(source);
    cairn_status status = index_fetch(source, version, error);
    if (status != CAIRN_OK) explain(version, error);
    return status;
}

static cairn_status list_version(void *context, struct tier *source, const struct version *version,
                                 cairn_error *error) {
    struct query *query = context;
    cairn_status status = fetch_index(query, source, version, error);
    if (status != CAIRN_OK) return status;
    name_version(query, version);
    const struct layout *layout = &query->index->layout;
    bool is_thinned = version_is_thinned(tier_catalog(query->store->nodes), version);
    for (size_t t = 0; t < layout->count; t++) {
        if (!is_thinned || !tensor_is_extra(layout, &layout->tensors[t]))
            add_tensor(query, version, t);
    }
    return CAIRN_OK;
}

cairn_status query_inspect(cairn_store *store, const struct selector *selector,
                           cairn_listing **listing, cairn_error *error) {
    struct query query = {0};
    struct attempt attempt = {selector, false, list_version, .context = &query};
    cairn_status status = query_begin(store, &query, error);
    if (status == CAIRN_OK)
        status = attempt_selected(store->nodes, store->archive, &attempt, error);
    return query_end(store, &query, status, listing, error);
}

static cairn_status match_in_layout(cairn_store *store, struct query *query, cairn_error *error) {
    const struct layout *layout = &query->index->layout;
    if (query->name == NULL || hash_equal(query->matched_in, layout->hash)) return CAIRN_OK;
    const struct tensor *match = NULL;
    cairn_status status = tier_rules(store->nodes, &query->rules, error);
    if (status == CAIRN_OK) status = match_one(layout, query->rules, query->name, &match, error);
    query->matched_in = layout->hash;
    query->match = match != NULL ? (size_t)(match - layout->tensors) : MAP_ABSENT;
    query->ever_matched |= match != NULL;
    return group_vote(handle_group(store->handle), status, error);
}

/* Sets `read` unless the version has no data, and its index stayed behind on other nodes. */
static cairn_status visit(cairn_store *store, struct query *query, const struct version *version,
                          bool *read, cairn_error *error) {
    struct attempt attempt = {.run = fetch_index, .context = query};
    cairn_status status = attempt_version(store->nodes, store->archive, &attempt, version, error);
    *read = status == CAIRN_OK;
    if (status == CAIRN_DAMAGED && !version_has_data(tier_catalog(store->nodes), version)) {
        query->lacks_statistics = true;
        return CAIRN_OK;
    }
    if (status != CAIRN_OK) return status;
    status = match_in_layout(store, query, error);
    if (status != CAIRN_OK) explain(version, error);
    return status;
}

static cairn_status refuse_name(const struct query *query, cairn_error *error) {
    error_set(error, CAIRN_NOT_FOUND, "no version on the head's line has a tensor \"%s\"",
              query->name);
    if (query->rules != NULL)
        match_suggest(&query->index->layout, query->rules, query->name, error);
    return CAIRN_NOT_FOUND;
}

static cairn_status trace_line(cairn_store *store, struct query *query, cairn_error *error) {
    struct page_source pages = tier_pages(store->nodes);
    struct walk walk = walk_begin(tier_catalog(store->nodes), &pages, true);
    for (;;) {
        const struct version *version = NULL;
        bool read = false;
        cairn_status status = walk_next(&walk, &version, error);
        if (version != NULL) status = visit(store, query, version, &read, error);
        if (status != CAIRN_OK) return status;
        if (version == NULL) return query->ever_matched ? CAIRN_OK : refuse_name(query, error);
        if (read && query->match != MAP_ABSENT) add_tensor(query, version, query->match);
    }
}

/* Local. */
static bool list_bad(struct query *query, const struct version *version) {
    bool found = false;
    for (size_t t = 0; t < query->index->layout.count; t++) {
        if (query->name != NULL && t != query->match) continue;
        if (!tensor_is_bad(&query->index->table.records[t])) continue;
        add_tensor(query, version, t);
        found = true;
    }
    if (found) name_version(query, version);
    return found;
}

static cairn_status search_line(cairn_store *store, struct query *query, cairn_error *error) {
    const struct catalog *catalog = tier_catalog(store->nodes);
    struct page_source pages = tier_pages(store->nodes);
    const struct line *line = catalog_line(catalog, result_arena(query->listing));
    cairn_status status = group_vote(handle_group(store->handle),
                                     line != NULL ? CAIRN_OK : fail_memory(error), error);
    for (uint64_t number = 1; number <= catalog->head && status == CAIRN_OK; number++) {
        /* A mistyped name must not pass for a healthy tensor, so one is looked for until found. */
        bool seeks_name = query->name != NULL && !query->ever_matched;
        const struct page *page = catalog_page_of(catalog, number);
        if (page != NULL && page->clean && !seeks_name) {
            number = round_up(number, PAGE_VERSIONS);
            continue;
        }
        const struct version *version = NULL;
        bool read = false;
        if (line_has(line, number))
            status = walk_to_number(catalog, &pages, number, &version, error);
        if (version != NULL && (!version->clean || seeks_name))
            status = visit(store, query, version, &read, error);
        if (status == CAIRN_OK && read && list_bad(query, version)) return CAIRN_OK;
    }
    if (status != CAIRN_OK || query->name == NULL || query->ever_matched) return status;
    return refuse_name(query, error);
}

/* An index that is gone may have just been moved into a page, so the question is then asked again.
 */
static cairn_status ask_of_line(cairn_store *store, const char *name,
                                cairn_status (*ask)(cairn_store *, struct query *, cairn_error *),
                                cairn_listing **listing, cairn_error *error) {
    struct query query = {.name = name};
    cairn_status status = query_begin(store, &query, error);
    if (status == CAIRN_OK) status = store_refresh(store, error);
    if (status == CAIRN_OK && tier_catalog(store->nodes)->head == 0)
        status = fail(error, CAIRN_EMPTY, "no version has been saved");
    while (status == CAIRN_OK) {
        size_t page_count = tier_catalog(store->nodes)->page_count;
        status = ask(store, &query, error);
        if (status != CAIRN_OK || !query.lacks_statistics) break;
        status = store_refresh(store, error);
        if (tier_catalog(store->nodes)->page_count == page_count || query.was_repeated) break;
        query.items.size = 0;
        query.listing->version = NULL;
        query = (struct query){store, .listing = query.listing, .items = query.items, .name = name,
                               .was_repeated = true};
    }
    if (query.lacks_statistics) {
        handle_warn(store->handle,
                    "the statistics of some versions without data are not in this store");
    }
    return query_end(store, &query, status, listing, error);
}

cairn_status query_trace(cairn_store *store, const char *name, cairn_listing **listing,
                         cairn_error *error) {
    return ask_of_line(store, name, trace_line, listing, error);
}

cairn_status query_first_bad(cairn_store *store, const char *name, cairn_listing **listing,
                             cairn_error *error) {
    return ask_of_line(store, name, search_line, listing, error);
}
