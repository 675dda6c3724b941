#include "sites/index.h"

#include "format/document.h"
#include "model/thinning.h"
#include "sites/leases.h"
#include "sites/pages.h"

static bool may_hold_files(const struct site *site) {
    return site->has_catalog || site->has_data;
}

/* Whether any site has either twin of a file. One vote saves asking each site in turn. */
static cairn_status is_anywhere(struct tier *tier, struct file_id file, bool *found,
                                cairn_error *error) {
    uint64_t count = 0;
    for (size_t i = 0; i < tier_site_count(tier) && count == 0; i++) {
        const struct site *site = tier_site(tier, i);
        for (file.slot = 0; tier_leads(tier, site) && file.slot < (file_has_twin(file) ? TWINS : 1);
             file.slot++) {
            uint64_t size = 0;
            count +=
                volume_size(site->volume, file_name(file).text, &size, error) != CAIRN_NOT_FOUND;
        }
    }
    cairn_status status = group_sum(tier_group(tier), CAIRN_OK, &count, error);
    *found = count > 0;
    return status;
}

static cairn_status fetch_document(struct tier *tier, struct file_id file, struct buffer *bytes,
                                   cairn_error *error) {
    cairn_error damage = {0};
    size_t twins = file_has_twin(file) ? TWINS : 1;
    bool found = true;
    for (size_t attempt = 0, failures = 0; attempt < tier_site_count(tier) * twins && found;
         attempt++) {
        const struct site *site = tier_site(tier, attempt / twins);
        if (!may_hold_files(site)) continue;
        struct file_label label = {tier_catalog(tier)->store, file};
        label.file.slot = (uint32_t)(attempt % twins);
        cairn_status status = CAIRN_OK;
        if (tier_leads(tier, site)) status = document_read(site->volume, &label, bytes, error);
        status = group_broadcast(tier_group(tier), status, site->leader, bytes, error);
        if (status == CAIRN_OK && damage.status != CAIRN_OK) {
            handle_warn(tier_handle(tier), "%s; another copy was used", damage.message);
        }
        if (status != CAIRN_DAMAGED && status != CAIRN_NOT_FOUND) return status;
        if (status == CAIRN_DAMAGED && damage.status == CAIRN_OK) damage = *error;
        status = failures++ == 0 ? is_anywhere(tier, file, &found, error) : CAIRN_OK;
        if (status != CAIRN_OK) return status;
    }
    if (damage.status == CAIRN_OK) {
        return fail(error, CAIRN_DAMAGED, "its index is lost: no visible directory has %s",
                    file_name(file).text);
    }
    *error = damage;
    return CAIRN_DAMAGED;
}

/* A version with data has its files. One without has mostly lost them to its page. */
cairn_status index_fetch_file(struct tier *tier, const struct version *version, struct file_id file,
                              struct buffer *bytes, cairn_error *error) {
    if (version->page == 0) return fetch_document(tier, file, bytes, error);
    bool page_first = !version_is_kept(version);
    cairn_status status = page_first ? pages_fetch(tier, version->page, &file, bytes, error)
                                     : fetch_document(tier, file, bytes, error);
    if (status != CAIRN_DAMAGED) return status;
    cairn_error first = *error;
    status = page_first ? fetch_document(tier, file, bytes, error)
                        : pages_fetch(tier, version->page, &file, bytes, error);
    if (status == CAIRN_DAMAGED) *error = first;
    return status;
}

/* The version may be of the other tier's catalog, or the nodes' record of it when it was held. */
static bool is_thinned(const struct tier *tier, const struct version *version) {
    if (version == leases_held(tier, version->id)) {
        bool is_held_in_archive =
            !version_is_whole(version) && version->data[OTHER_TIER] == DATA_WHOLE;
        return version->thinned[is_held_in_archive ? OTHER_TIER : OWN_TIER];
    }
    const struct version *own =
        version->thinning != 0 ? catalog_find(tier_catalog(tier), version->id) : NULL;
    return own != NULL && version_is_kept(own) && own->thinned[OWN_TIER];
}

cairn_status index_fetch_table(struct tier *tier, const struct version *version,
                               struct table *table, cairn_error *error) {
    struct buffer bytes = {0};
    table_clear(table);
    cairn_status status = index_fetch_file(tier, version, version_table(version), &bytes, error);
    if (status == CAIRN_OK) {
        status =
            group_vote(tier_group(tier), table_decode(table, bytes.data, bytes.size, error), error);
    }
    if (status == CAIRN_OK && is_thinned(tier, version)) table_thin(table, version->ranks);
    buffer_free(&bytes);
    return status;
}

static cairn_status fetch_layout(struct tier *tier, const struct version *version,
                                 struct layout *layout, cairn_error *error) {
    struct buffer bytes = {0};
    layout_clear(layout);
    cairn_status status =
        index_fetch_file(tier, version, version_layout(version, TWIN_A), &bytes, error);
    if (status == CAIRN_OK) {
        status = group_vote(tier_group(tier), layout_decode(layout, bytes.data, bytes.size, error),
                            error);
    }
    if (status != CAIRN_OK) layout_clear(layout);
    buffer_free(&bytes);
    return status;
}

cairn_status index_fetch(struct tier *tier, const struct version *version, cairn_error *error) {
    struct index *index = tier_index(tier);
    cairn_status status = index_fetch_table(tier, version, &index->table, error);
    if (status == CAIRN_OK && !hash_equal(index->table.layout, index->layout.hash)) {
        status = fetch_layout(tier, version, &index->layout, error);
    }
    return status == CAIRN_OK ? table_apply(&index->table, &index->layout, error) : status;
}
