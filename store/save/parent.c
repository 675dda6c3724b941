#include "save/parent.h"

#include "history/walk.h"
#include "sites/pages.h"

static cairn_status find_by_id(struct tier *tier, const struct catalog *catalog, uint64_t id,
                               const struct version **parent, cairn_error *error) {
    *parent = NULL;
    if (id == 0) return CAIRN_OK;
    struct page_source pages = tier_pages(tier);
    cairn_status status = walk_to_id(catalog, &pages, id, parent, error);
    if (status != CAIRN_OK || *parent != NULL) return status;
    return fail(error, CAIRN_CONFLICT,
                "the version that this job last loaded is not in the store's history; load "
                "again, or start a new root");
}

static cairn_status find(const struct save *save, const struct catalog *catalog,
                         const struct version **parent, cairn_error *error) {
    const struct committer *committer = save->change.committer;
    uint64_t id = save->detached ? committer_detached_id(committer) : 0;
    if (id == 0) id = committer_parent_id(committer, catalog);
    cairn_status status = find_by_id(save->tier, catalog, save->new_root ? 0 : id, parent, error);
    if (status != CAIRN_OK || *parent == NULL || (*parent)->iteration <= save->iteration)
        return status;
    if (!save->detached) {
        return fail(error, CAIRN_INVALID,
                    "it would follow the later %s; load or roll back to an earlier version first, "
                    "or start a new root (new_root, --new-root)",
                    version_text(*parent).text);
    }
    struct page_source pages = tier_pages(save->tier);
    struct walk ancestors = walk_begin(catalog, &pages, true);
    ancestors.next = (*parent)->number;
    ancestors.highest_iteration = save->iteration;
    return walk_next(&ancestors, parent, error);
}

static cairn_status adopt(struct save *save, const struct version *parent, cairn_error *error) {
    save->version.parent = parent != NULL ? parent->number : 0;
    save->parent_id = parent != NULL ? parent->id : 0;
    return parent != NULL ? pages_recall(save->tier, &save->change.next, &parent, error) : CAIRN_OK;
}

cairn_status parent_check(const struct save *save, cairn_error *error) {
    const struct version *parent = NULL;
    return find(save, tier_catalog(save->tier), &parent, error);
}

cairn_status parent_choose(struct save *save, cairn_error *error) {
    const struct version *parent = NULL;
    cairn_status status = find(save, &save->change.next, &parent, error);
    return status == CAIRN_OK ? adopt(save, parent, error) : status;
}

cairn_status parent_find_again(struct save *save, cairn_error *error) {
    const struct version *parent = NULL;
    cairn_status status =
        find_by_id(save->tier, &save->change.next, save->parent_id, &parent, error);
    return status == CAIRN_OK ? adopt(save, parent, error) : status;
}
