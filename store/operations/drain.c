#include "operations/drain.h"

#include "base/map.h"
#include "base/result.h"
#include "redundancy/restore.h"
#include "redundancy/restore_pages.h"
#include "redundancy/verify.h"

/* Local. Encodes each name, and after it whether it fits, site by site. */
static cairn_status match_names(const struct tier *tier, cairn_names names, struct buffer *matches,
                                cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t n = 0; n < names.count && status == CAIRN_OK; n++) {
        put_text(matches, names.items[n]);
        for (size_t i = 0; i < tier_site_count(tier) && status == CAIRN_OK; i++) {
            bool fits = false;
            status = site_has_name(tier_site(tier, i), names.items[n], &fits, error);
            put_u8(matches, fits);
        }
    }
    return status;
}

/* Local. Marks the sites that any rank has named, and notes the names that fit one. */
static cairn_status mark_named(const struct tier *tier, const struct gathered *parts, bool *leaving,
                               struct map *fitting, cairn_error *error) {
    for (int rank = 0; rank < tier_group(tier)->size; rank++) {
        struct reader reader = parts->of[rank];
        while (reader_has_more(&reader)) {
            const char *name = get_text(&reader, MAX_ADDRESS);
            for (size_t i = 0; i < tier_site_count(tier); i++) {
                if (!get_bool(&reader)) continue;
                leaving[i] = true;
                if (!map_put(fitting, name, strlen(name), 0)) return fail_memory(error);
            }
        }
    }
    return CAIRN_OK;
}

/* Local. */
static cairn_status check_leaving(const struct tier *tier, cairn_names names,
                                  const struct map *fitting, const bool *leaving,
                                  cairn_error *error) {
    for (size_t n = 0; n < names.count; n++) {
        if (map_get(fitting, names.items[n], strlen(names.items[n])) != MAP_ABSENT) continue;
        return fail(error, CAIRN_INVALID, "%s is none of the store's directories that are visible",
                    names.items[n]);
    }
    size_t count = 0;
    for (size_t i = 0; i < tier_site_count(tier); i++) count += leaving[i];
    if (count > 0 && count < tier_site_count(tier)) return CAIRN_OK;
    return fail(error, CAIRN_INVALID, "%s",
                count == 0 ? "no directory was named"
                           : "no directory would stay (where hosts use one path, say host:NAME)");
}

/* `leaving` is by site, and NULL if memory ran out. */
static cairn_status find_leaving(struct tier *tier, cairn_names names, bool *leaving,
                                 cairn_error *error) {
    struct buffer mine = {0};
    struct gathered parts = {0};
    struct map fitting = {0};
    cairn_status status =
        leaving != NULL ? match_names(tier, names, &mine, error) : fail_memory(error);
    status =
        keep_failure(status, group_gather(tier_group(tier), status, &mine, TO_ALL, &parts, error));
    if (status == CAIRN_OK) {
        status = mark_named(tier, &parts, leaving, &fitting, error);
        if (status == CAIRN_OK) status = check_leaving(tier, names, &fitting, leaving, error);
        status = group_vote(tier_group(tier), status, error);
    }
    map_free(&fitting);
    gathered_free(&parts);
    buffer_free(&mine);
    return status;
}

/* Every copy is read first: the only sound one may be the one that leaves. */
static cairn_status copy_away(struct tier *tier, const struct catalog *catalog, const bool *leaving,
                              cairn_error *error) {
    struct inventory damaged = {0};
    cairn_health *health = NULL;
    cairn_status status = verify_files(tier, catalog, NULL, &damaged, &health, error);
    if (status == CAIRN_OK) status = restore_without(tier, catalog, leaving, &damaged, error);
    uint64_t copied = 0;
    if (status == CAIRN_OK) status = restore_pages(tier, catalog, &damaged, &copied, error);
    result_free(health);
    inventory_free(&damaged);
    return status;
}

static void unlist(const struct tier *tier, struct catalog *next, const bool *leaving) {
    size_t staying = 0;
    for (size_t i = 0; i < tier_site_count(tier); i++) {
        if (!leaving[i]) next->directories[staying++] = tier_site(tier, i)->id;
    }
    next->directory_count = staying;
    catalog_sort_directories(next);
}

static cairn_status drain_once(struct change *change, cairn_names names, cairn_error *error) {
    struct tier *tier = committer_tier(change->committer);
    bool *leaving = calloc(tier_site_count(tier), sizeof *leaving);
    cairn_status status = find_leaving(tier, names, leaving, error);
    if (status == CAIRN_OK) {
        change_announce(change);
        status = copy_away(tier, &change->next, leaving, error);
    }
    if (status == CAIRN_OK) unlist(tier, &change->next, leaving);
    free(leaving);
    return status == CAIRN_OK ? change_commit(change, status, error) : status;
}

/* Local. */
static void warn_of_fewer_copies(const struct tier *tier) {
    const struct catalog *catalog = tier_catalog(tier);
    const struct version *head = catalog_head(catalog);
    if (head == NULL || head->copies <= catalog->directory_count) return;
    handle_warn(tier_handle(tier), "the number of copies falls from %u to %zu", head->copies,
                catalog->directory_count);
}

cairn_status drain_directories(cairn_store *store, cairn_names names, cairn_error *error) {
    struct change change = {
        .kind = CHANGE_EDIT, .drops_nothing = true, .ignores_head = true, .places_copies = true};
    cairn_status status = archive_poll(store->archive, error);
    if (status == CAIRN_OK) status = change_begin(store->committer, &change, error);
    while (status == CAIRN_OK) {
        status = drain_once(&change, names, error);
        if (!change_repeat(&change, &status, error)) break;
    }
    change_end(&change);
    if (status == CAIRN_OK) warn_of_fewer_copies(store->nodes);
    if (status == CAIRN_OK) status = archive_send(store->archive, error);
    if (status != CAIRN_OK) error_prefix(error, "cannot drain: ");
    return status;
}
