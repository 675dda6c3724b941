#include "sites/pages.h"

#include <inttypes.h>

#include "format/page_file.h"
#include "sites/tier_private.h"

/* One rank's search of the volumes that it may read. */
struct search {
    uint64_t page;
    const struct file_id *document;
    struct buffer *bytes;
    bool found;
    cairn_error failure; /* The gravest so far. A missing file is none. */
};

static void look_in(struct search *search, const struct volume *volume) {
    if (search->found) return;
    cairn_error error;
    cairn_status status =
        page_file_read(volume, search->page, search->document, search->bytes, &error);
    search->found = status == CAIRN_OK;
    bool is_grave = search->failure.status != CAIRN_OK && search->failure.status != CAIRN_DAMAGED;
    if (!search->found && status != CAIRN_NOT_FOUND && !is_grave) search->failure = error;
}

static cairn_status fail_lost(uint64_t page, const struct file_id *document, cairn_error *error) {
    return fail(error, CAIRN_DAMAGED, "no visible directory has %s%s%s",
                document != NULL ? file_name(*document).text : "the records",
                document != NULL ? ", by itself or in " : " of ", file_name(page_file(page)).text);
}

cairn_status pages_fetch(struct tier *tier, uint64_t page, const struct file_id *document,
                         struct buffer *bytes, cairn_error *error) {
    struct group *group = tier_group(tier);
    struct search search = {page, document, .bytes = bytes};
    for (const struct site *site = tier->sites; site < tier->sites + tier->site_count; site++) {
        if (tier_leads(tier, site) && !site->is_silent) look_in(&search, site->volume);
    }
    uint8_t found = search.found;
    cairn_status status = group_all_gather(group, CAIRN_OK, &found, sizeof found, error);
    if (status != CAIRN_OK) return status;
    for (int rank = 0; rank < group->size; rank++) {
        if (group_answer(group, rank).data[0] != 0)
            return group_broadcast(group, CAIRN_OK, rank, bytes, error);
    }
    if (search.failure.status != CAIRN_OK) *error = search.failure;
    status = group_vote(group, search.failure.status, error);
    return status != CAIRN_OK ? status : fail_lost(page, document, error);
}

/* Old records are not worth failing a call for. */
static cairn_status warn_if_lost(const struct tier *tier, uint64_t first, cairn_status status,
                                 const cairn_error *error) {
    if (status != CAIRN_DAMAGED) return status;
    handle_warn(tier->handle, "the history lacks most of @%" PRIu64 " to @%" PRIu64 ": %s", first,
                first + PAGE_VERSIONS - 1, error->message);
    return CAIRN_OK;
}

static cairn_status fetch_together(void *context, uint64_t id, uint64_t first, cairn_error *error) {
    struct tier *tier = context;
    struct buffer bytes = {0};
    cairn_status status = pages_fetch(tier, id, NULL, &bytes, error);
    if (status == CAIRN_DAMAGED && tier->link.tier != NULL) {
        status = pages_fetch(tier->link.tier, id, NULL, &bytes, error);
        bool is_outage = status == CAIRN_IO && !group_is_broken(tier_group(tier));
        if (is_outage) status = CAIRN_DAMAGED;
    }
    if (status == CAIRN_OK) {
        status = page_cache_decode(&tier->pages, id, first, bytes.data, bytes.size, error);
        status = group_vote(tier_group(tier), status, error);
        /* All ranks must have the same pages, or they would not ask for the same. */
        if (status != CAIRN_OK && status != CAIRN_DAMAGED) page_cache_free(&tier->pages);
    }
    buffer_free(&bytes);
    return warn_if_lost(tier, first, status, error);
}

struct page_source tier_pages(struct tier *tier) {
    return (struct page_source){&tier->pages, fetch_together, tier};
}

cairn_status tier_select(struct tier *tier, const struct catalog *catalog,
                         const struct selector *selector, bool needs_data,
                         const struct version **version, cairn_error *error) {
    struct page_source pages = tier_pages(tier);
    return selector_resolve(selector, catalog, &pages, needs_data, version, error);
}

cairn_status pages_recall(struct tier *tier, struct catalog *catalog,
                          const struct version **version, cairn_error *error) {
    if (catalog_version(catalog, (*version)->number) != NULL) return CAIRN_OK;
    *version = catalog_recall(catalog, *version);
    return group_vote(tier_group(tier), catalog->arena.failed ? fail_memory(error) : CAIRN_OK,
                      error);
}

static bool sees_file(const struct tier *tier, struct file_id file) {
    for (size_t i = 0; tier != NULL && i < tier->volume_count; i++) {
        uint64_t size = 0;
        cairn_error ignored;
        if (volume_size(tier->volumes[i].volume, file_name(file).text, &size, &ignored) == CAIRN_OK)
            return true;
    }
    return false;
}

/* A directory that lacks any page, because it is new or was away, lacks the last. */
cairn_status pages_share(struct tier *tier, cairn_error *error) {
    const struct catalog *catalog = tier_catalog(tier);
    if (catalog->page_count == 0 || tier_group(tier)->size == 1) return CAIRN_OK;
    struct file_id last = page_file(catalog->pages[catalog->page_count - 1].id);
    uint64_t lacking = !sees_file(tier, last) && !sees_file(tier->link.tier, last);
    cairn_status status = group_sum(tier_group(tier), CAIRN_OK, &lacking, error);
    struct page_source pages = tier_pages(tier);
    for (size_t i = 0; i < catalog->page_count && lacking > 0 && status == CAIRN_OK; i++)
        status = page_require(&pages, catalog, i, error);
    return status;
}

static void look_in_own(struct search *search, const struct tier *tier) {
    for (size_t i = 0; i < tier->volume_count; i++) look_in(search, tier->volumes[i].volume);
}

static cairn_status fetch_alone(void *context, uint64_t id, uint64_t first, cairn_error *error) {
    struct local_pages *pages = context;
    struct buffer bytes = {0};
    struct search search = {id, .bytes = &bytes};
    look_in_own(&search, pages->tier);
    if (pages->tier->link.tier != NULL) look_in_own(&search, pages->tier->link.tier);
    cairn_status status = search.failure.status;
    if (search.found) {
        status = page_cache_decode(&pages->cache, id, first, bytes.data, bytes.size, error);
    } else if (status == CAIRN_OK) {
        status = fail_lost(id, NULL, error);
    } else {
        *error = search.failure;
    }
    buffer_free(&bytes);
    return warn_if_lost(pages->tier, first, status, error);
}

void local_pages_begin(struct local_pages *pages, const struct tier *tier) {
    *pages =
        (struct local_pages){{&pages->cache, fetch_alone, pages}, {.behind = &tier->pages}, tier};
}

void local_pages_end(struct local_pages *pages) {
    page_cache_free(&pages->cache);
}
