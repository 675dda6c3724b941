#include "operations/edit.h"

#include <inttypes.h>

#include "history/catalog_encoding.h"
#include "history/partial.h"
#include "sites/inventory_gather.h"
#include "sites/pages.h"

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

cairn_status edit_run(cairn_store *store, struct change *change, edit_function edit, void *context,
                      cairn_error *error) {
    cairn_status status = begin(store, change, error);
    while (status == CAIRN_OK) {
        status = edit(store, change, context, error);
        if (status == CAIRN_OK) status = check_head(store, &change->next, error);
        if (status == CAIRN_OK) {
            archive_amend(store->archive, &change->next, 0);
            status = change_commit(change, status, error);
        }
        if (!change_repeat(change, &status, error)) break;
    }
    change_end(change);
    return status == CAIRN_OK ? archive_send(store->archive, error) : status;
}

cairn_status edit_dry_run(cairn_store *store, edit_function edit, void *context,
                          cairn_error *error) {
    cairn_status status = store_refresh(store, error);
    if (status != CAIRN_OK) return status;
    struct change change = {0};
    catalog_copy(&change.next, tier_catalog(store->nodes));
    handle_apply_settings(store->handle, &change.next);
    status = group_vote(handle_group(store->handle),
                        change.next.arena.failed ? fail_memory(error) : CAIRN_OK, error);
    if (status == CAIRN_OK) status = edit(store, &change, context, error);
    catalog_clear(&change.next);
    return status;
}

cairn_status edit_select(cairn_store *store, struct change *change, const struct selector *selector,
                         bool needs_data, const struct version **version, cairn_error *error) {
    cairn_status status =
        tier_select(store->nodes, &change->next, selector, needs_data, version, error);
    return status == CAIRN_OK ? pages_recall(store->nodes, &change->next, version, error) : status;
}

/* What to set on the version that a selector names. */
struct label {
    const struct selector *selector;
    const char *text;
    bool move;
    struct version metrics; /* Only its metrics are used. */
};

static struct change change_of_label(const struct selector *selector) {
    return (struct change){.kind = CHANGE_EDIT,
                           .drops_nothing = true,
                           .ignores_head = names_own_version(selector),
                           .may_pass = true};
}

static cairn_status set_tag(cairn_store *store, struct change *change, void *context,
                            cairn_error *error) {
    const struct label *label = context;
    const struct version *version = NULL;
    cairn_status status = edit_select(store, change, label->selector, true, &version, error);
    if (status != CAIRN_OK) return status;
    const struct tag *tag = catalog_tag(&change->next, label->text);
    if (tag != NULL && tag->version != version->number && !label->move) {
        return fail(error, CAIRN_CONFLICT,
                    "@%" PRIu64 " already has the tag \"%s\"; ask to move it (--move)",
                    tag->version, label->text);
    }
    if (version_is_thinned(&change->next, version)) {
        handle_warn(store->handle, "%s has been thinned, so the tag keeps only what is left",
                    version_text(version).text);
    }
    catalog_set_tag(&change->next, label->text, version->number);
    return CAIRN_OK;
}

cairn_status edit_tag(cairn_store *store, const struct selector *selector, const char *name,
                      bool move, cairn_error *error) {
    struct change change = change_of_label(selector);
    return edit_run(store, &change, set_tag, &(struct label){selector, name, .move = move}, error);
}

static cairn_status remove_tag(cairn_store *store, struct change *change, void *context,
                               cairn_error *error) {
    const struct selector *tag = context;
    const struct version *version = NULL;
    cairn_status status = edit_select(store, change, tag, false, &version, error);
    if (status == CAIRN_OK) catalog_set_tag(&change->next, tag->name, 0);
    return status;
}

cairn_status edit_untag(cairn_store *store, const char *name, cairn_error *error) {
    struct selector tag = {.kind = SELECT_TAG, .name = name};
    struct change change = change_of_label(&tag);
    return edit_run(store, &change, remove_tag, &tag, error);
}

static cairn_status set_note(cairn_store *store, struct change *change, void *context,
                             cairn_error *error) {
    const struct label *label = context;
    const struct version *version = NULL;
    cairn_status status = edit_select(store, change, label->selector, false, &version, error);
    if (status == CAIRN_OK) catalog_set_note(&change->next, version->number, label->text);
    return status;
}

cairn_status edit_note(cairn_store *store, const struct selector *selector, const char *note,
                       cairn_error *error) {
    struct change change = change_of_label(selector);
    return edit_run(store, &change, set_note, &(struct label){selector, .text = note}, error);
}

static cairn_status set_metrics(cairn_store *store, struct change *change, void *context,
                                cairn_error *error) {
    const struct label *label = context;
    const struct version *version = NULL;
    cairn_status status = edit_select(store, change, label->selector, false, &version, error);
    if (status != CAIRN_OK) return status;
    for (size_t i = 0; i < label->metrics.metric_count; i++)
        catalog_set_metric(&change->next, version->number, label->metrics.metrics[i]);
    if (version->metric_count > CAIRN_MAX_METRICS) {
        status = fail(error, CAIRN_INVALID, "%s would have more than %d metrics",
                      version_text(version).text, CAIRN_MAX_METRICS);
    } else if (!version_is_kept(version) && version->data[OTHER_TIER] != DATA_WHOLE) {
        handle_warn(store->handle, "%s has no data any more, so retention cannot keep it",
                    version_text(version).text);
    }
    return group_vote(handle_group(store->handle), status, error);
}

cairn_status edit_metrics(cairn_store *store, const struct selector *selector,
                          const cairn_metric *metrics, size_t count, cairn_error *error) {
    struct group *group = handle_group(store->handle);
    struct label label = {.selector = selector};
    struct buffer encoded = {0};
    struct arena arena = {0};
    put_annotations(&encoded,
                    &(struct version){.metrics = (cairn_metric *)metrics, .metric_count = count});
    cairn_status status =
        group_broadcast(group, buffer_status(&encoded, error), 0, &encoded, error);
    if (status == CAIRN_OK) {
        struct reader reader = reader_of(encoded.data, encoded.size);
        get_annotations(&reader, &arena, &label.metrics);
        status = group_vote(group, arena.failed ? fail_memory(error) : CAIRN_OK, error);
    }
    struct change change = change_of_label(selector);
    change.needs_all = true;
    if (status == CAIRN_OK) status = edit_run(store, &change, set_metrics, &label, error);
    arena_free(&arena);
    buffer_free(&encoded);
    return status;
}

static cairn_status set_rules(cairn_store *store, struct change *change, void *context,
                              cairn_error *error) {
    (void)store;
    (void)error;
    catalog_set_rules(&change->next, ((const struct label *)context)->text);
    return CAIRN_OK;
}

cairn_status edit_rules(cairn_store *store, const char *rules, cairn_error *error) {
    struct change change = {.kind = CHANGE_CONFIGURE, .drops_nothing = true, .may_pass = true};
    return edit_run(store, &change, set_rules, &(struct label){.text = rules}, error);
}
