#include "operations/edit.h"

#include <inttypes.h>

#include "sites/inventory_gather.h"

static cairn_status begin(cairn_store *store, struct change *change, cairn_error *error) {
    cairn_status status = archive_poll(store->archive, error);
    /* Empty nodes must take their archive's id, so they wait until that can be read. */
    if (status == CAIRN_OK && store->archive != NULL &&
        !catalog_has_store(tier_catalog(store->nodes))) {
        status = store_refresh(store, error);
        if (status == CAIRN_OK && archive_outage(store->archive) != NULL) {
            *error = *archive_outage(store->archive);
            return error_status(error);
        }
    }
    return status == CAIRN_OK ? change_begin(store->committer, change, error) : status;
}

cairn_status edit_begin(cairn_store *store, enum change_kind kind, struct change *change,
                        cairn_error *error) {
    *change = (struct change){.kind = kind};
    return begin(store, change, error);
}

/* An edit must not make a head that cannot be loaded look sound. Where there is an archive, though,
 * it is routine that the head stayed behind on other nodes. */
static cairn_status check_head(cairn_store *store, const struct catalog *next, cairn_error *error) {
    const struct version *head = catalog_head(next);
    if (head == NULL || next->has_archive || next->reads_archive || next->is_archive)
        return CAIRN_OK;
    cairn_status status = check_complete(store->nodes, head, error);
    if (status == CAIRN_DAMAGED) explain_broken_head(head, error);
    return status;
}

void explain_broken_head(const struct version *head, cairn_error *error) {
    error_prefix(error, "the head would be %s, but ", version_text(head).text);
    error_append(error, "; repair it, or roll back to a complete version");
}

cairn_status edit_end(cairn_store *store, struct change *change, cairn_status status,
                      cairn_error *error) {
    if (status == CAIRN_OK) status = check_head(store, &change->next, error);
    if (status == CAIRN_OK) {
        archive_amend(store->archive, &change->next, 0);
        status = change_commit(change, status, error);
    }
    change_end(change);
    return status == CAIRN_OK ? archive_send(store->archive, error) : status;
}

static cairn_status begin_at(cairn_store *store, struct change *change,
                             const struct selector *selector, bool needs_data,
                             const struct version **version, cairn_error *error) {
    *change = (struct change){.kind = CHANGE_EDIT, .drops_nothing = true};
    cairn_status status = begin(store, change, error);
    return status == CAIRN_OK
               ? selector_resolve(selector, &change->next, needs_data, version, error)
               : status;
}

cairn_status edit_tag(cairn_store *store, const struct selector *selector, const char *name,
                      bool move, cairn_error *error) {
    struct change change;
    const struct version *version = NULL;
    cairn_status status = begin_at(store, &change, selector, true, &version, error);
    const struct tag *tag = status == CAIRN_OK ? catalog_tag(&change.next, name) : NULL;
    if (tag != NULL && tag->version != version->number && !move) {
        status = fail(error, CAIRN_CONFLICT,
                      "@%" PRIu64 " already has the tag \"%s\"; ask to move it (--move)",
                      tag->version, name);
    }
    if (status == CAIRN_OK) catalog_set_tag(&change.next, name, version->number);
    return edit_end(store, &change, status, error);
}

cairn_status edit_untag(cairn_store *store, const char *name, cairn_error *error) {
    struct change change;
    struct selector selector = {.kind = SELECT_TAG, .name = name};
    const struct version *version = NULL;
    cairn_status status = begin_at(store, &change, &selector, false, &version, error);
    if (status == CAIRN_OK) catalog_set_tag(&change.next, name, 0);
    return edit_end(store, &change, status, error);
}

cairn_status edit_note(cairn_store *store, const struct selector *selector, const char *note,
                       cairn_error *error) {
    struct change change;
    const struct version *version = NULL;
    cairn_status status = begin_at(store, &change, selector, false, &version, error);
    if (status == CAIRN_OK) catalog_set_note(&change.next, version->number, note);
    return edit_end(store, &change, status, error);
}

cairn_status edit_rules(cairn_store *store, const char *rules, cairn_error *error) {
    struct change change = {.kind = CHANGE_CONFIGURE, .drops_nothing = true};
    cairn_status status = begin(store, &change, error);
    if (status == CAIRN_OK) catalog_set_rules(&change.next, rules);
    return edit_end(store, &change, status, error);
}
