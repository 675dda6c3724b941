#include "operations/store.h"

#include <stdlib.h>

#include "sites/pages.h"

/* Local. */
static cairn_status make_parts(cairn_store *store, const char *path, const cairn_options *options,
                               cairn_error *error) {
    cairn_status status = tier_new(store->handle, path != NULL ? path : "", options->directories,
                                   options->directory_count, &store->nodes, error);
    if (status != CAIRN_OK) return status;
    store->committer = committer_new(store->nodes);
    if (store->committer == NULL) return fail_memory(error);
    if (options->archive != NULL)
        status = archive_open(store->committer, options->archive, &store->archive, error);
    if (status != CAIRN_OK) return status;
    store->saver = saver_new(store->committer, store->archive);
    return store->saver != NULL ? CAIRN_OK : fail_memory(error);
}

cairn_status store_refresh(cairn_store *store, cairn_error *error) {
    cairn_status status = archive_refresh(store->archive, store->nodes, error);
    return status == CAIRN_OK ? pages_share(store->nodes, error) : status;
}

cairn_status require_on_nodes(const struct version *version, cairn_error *error) {
    if (version_is_kept(version)) return CAIRN_OK;
    return fail(error, CAIRN_NOT_FOUND,
                "the data of %s is only in the archive; open that as the store",
                version_text(version).text);
}

static cairn_status read_history(cairn_store *store, cairn_error *error) {
    cairn_status status = store_refresh(store, error);
    /* A store that needs a repair must open, since a repair needs a handle. */
    return status == tier_refusal(store->nodes)->status ? CAIRN_OK : status;
}

cairn_status store_open(cairn_status status, const cairn_group *table, const char *path,
                        const cairn_options *options, cairn_store **store, cairn_error *error) {
    cairn_store *made = calloc(1, sizeof *made);
    struct handle *handle = NULL;
    if (status == CAIRN_OK && made == NULL) status = fail_memory(error);
    status = keep_failure(status, handle_open(status, table, options, &handle, error));
    if (status != CAIRN_OK) {
        free(made);
        return status;
    }
    made->handle = handle;
    status = group_vote(handle_group(handle), make_parts(made, path, options, error), error);
    if (status == CAIRN_OK) status = read_history(made, error);
    if (status == CAIRN_OK) {
        *store = made;
    } else {
        store_close(made);
    }
    return status;
}

void store_close(cairn_store *store) {
    saver_free(store->saver);
    archive_close(store->archive);
    committer_free(store->committer);

    tier_free(store->nodes);
    handle_close(store->handle);
    free(store);
}
