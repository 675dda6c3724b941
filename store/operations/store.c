#include "operations/store.h"

#include <stdlib.h>

/* Local. */
static cairn_status make_parts(cairn_store *store, const char *path, const cairn_options *options,
                               cairn_error *error) {
    cairn_status status = tier_new(store->handle, path != NULL ? path : "", options->directories,
                                   options->directory_count, &store->nodes, error);
    if (status == CAIRN_OK && options->archive != NULL) {
        status = tier_new(store->handle, options->archive, NULL, 0, &store->archive, error);
    }
    if (status != CAIRN_OK) return status;
    store->committer = committer_new(store->nodes);
    store->saver = saver_new(store->committer, store->archive);
    return store->committer != NULL && store->saver != NULL ? CAIRN_OK : fail_memory(error);
}

static cairn_status read_history(cairn_store *store, cairn_error *error) {
    cairn_status status = tier_refresh(store->nodes, error);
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
    committer_free(store->committer);
    tier_free(store->archive);
    tier_free(store->nodes);
    handle_close(store->handle);
    free(store);
}
