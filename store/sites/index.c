#include "format/sealed_reader.h"
#include "operations/store.h"

static cairn_status fetch_document(cairn_store *store, struct file_id file, struct buffer *bytes,
                                   cairn_error *error) {
    cairn_error damage = {0};
    size_t twins = file_has_twin(file) ? TWINS : 1;
    for (size_t attempt = 0; attempt < store->survey.count * twins; attempt++) {
        const struct site *site = &store->survey.sites[attempt / twins];
        if (!site->has_catalog && !site->has_data) continue;
        struct file_label label = {store->catalog.store, file};
        label.file.slot = (uint32_t)(attempt % twins);
        cairn_status status = CAIRN_OK;
        if (site_is_mine(store, site)) status = document_read(site->path, &label, bytes, error);
        status = group_broadcast(store->group, status, site->leader, bytes, error);
        if (status == CAIRN_OK && damage.status != CAIRN_OK) {
            store_warn(store, "%s; another copy was used", damage.message);
        }
        if (status != CAIRN_DAMAGED && status != CAIRN_NOT_FOUND) return status;
        if (status == CAIRN_DAMAGED && damage.status == CAIRN_OK) damage = *error;
    }
    if (damage.status == CAIRN_OK) {
        return fail(error, CAIRN_DAMAGED, "its index is lost: no visible directory has %s",
                    file_name(file).text);
    }
    *error = damage;
    return CAIRN_DAMAGED;
}

cairn_status index_fetch_table(cairn_store *store, const struct version *version,
                               struct table *table, cairn_error *error) {
    struct buffer bytes = {0};
    table_clear(table);
    cairn_status status = fetch_document(store, version_table(version), &bytes, error);
    if (status == CAIRN_OK) {
        status =
            group_vote(store->group, table_decode(table, bytes.data, bytes.size, error), error);
    }
    buffer_free(&bytes);
    return status;
}

static cairn_status fetch_layout(cairn_store *store, const struct version *version,
                                 struct layout *layout, cairn_error *error) {
    struct buffer bytes = {0};
    layout_clear(layout);
    cairn_status status = fetch_document(store, version_layout(version, TWIN_A), &bytes, error);
    if (status == CAIRN_OK) {
        status =
            group_vote(store->group, layout_decode(layout, bytes.data, bytes.size, error), error);
    }
    if (status != CAIRN_OK) layout_clear(layout);
    buffer_free(&bytes);
    return status;
}

cairn_status index_fetch(cairn_store *store, const struct version *version, cairn_error *error) {
    struct index *index = &store->index;
    cairn_status status = index_fetch_table(store, version, &index->table, error);
    if (status == CAIRN_OK && !hash_equal(index->table.layout, index->layout.hash)) {
        status = fetch_layout(store, version, &index->layout, error);
    }
    return status == CAIRN_OK ? table_apply(&index->table, &index->layout, error) : status;
}

void index_clear(struct index *index) {
    layout_clear(&index->layout);
    table_clear(&index->table);
}
