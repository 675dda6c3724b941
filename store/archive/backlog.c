#include "archive/backlog.h"

#include "history/retention.h"

/* Local. NULL if the backlog is empty. */
static struct version *choose_victim(const struct catalog *catalog, struct arena *arena) {
    bool any_due = false;
    for (size_t i = 0; i < catalog->version_count; i++)
        any_due |= catalog->versions[i].data[OTHER_TIER] == DATA_DUE;
    const enum retention_reason *reasons =
        any_due ? retention_decide(&catalog->retention[OWN_TIER], catalog, arena) : NULL;
    uint64_t every = catalog->retention[OTHER_TIER].keep_every;
    struct version *milestone = NULL;
    for (size_t i = 0; reasons != NULL && i < catalog->version_count; i++) {
        struct version *version = &catalog->versions[i];
        if (reasons[i] != KEEP_FOR_ARCHIVE) continue;
        if (every == 0 || version->iteration % every != 0) return version;
        if (milestone == NULL) milestone = version;
    }
    return milestone;
}

/* Local. The next save is taken to be as large as the head, and a quarter more, beside some room
 * for its index and the catalog. */
static bool is_short_of_space(const struct tier *tier, const struct version *head) {
    enum { INDEX_BYTES = 1 << 20 };
    uint64_t share = head->logical_bytes * head->copies / tier_site_count(tier);
    uint64_t needed = share + share / 4 + INDEX_BYTES;
    for (size_t i = 0; i < tier_site_count(tier); i++) {
        const struct site *site = tier_site(tier, i);
        if (tier_leads(tier, site) && volume_free_space(site->volume) < needed) return true;
    }
    return false;
}

cairn_status backlog_make_room(struct change *change, bool ran_out, cairn_error *error) {
    struct tier *tier = committer_tier(change->committer);
    for (;; ran_out = false) {
        struct arena arena = {0};
        struct version *victim = choose_victim(&change->next, &arena);
        uint64_t is_short =
            victim != NULL && (ran_out || is_short_of_space(tier, catalog_head(&change->next)));
        cairn_status status = group_sum(
            tier_group(tier), arena.failed ? fail_memory(error) : CAIRN_OK, &is_short, error);
        arena_free(&arena);
        if (status != CAIRN_OK || is_short == 0 || victim == NULL) return status;

        struct version_text name = version_text(victim);
        victim->data[OWN_TIER] = DATA_PRUNED;
        victim->data[OTHER_TIER] = DATA_NONE;
        status = change_commit_early(change, error);
        if (status != CAIRN_OK) return status;
        handle_warn(tier_handle(tier),
                    "%s was pruned before it could be archived, because a disk is nearly full",
                    name.text);
    }
}
