/* Loading: choosing a version, and what to do when it fails. */
#ifndef CAIRN_LOAD_LOAD_H
#define CAIRN_LOAD_LOAD_H

#include "history/selector.h"
#include "load/bind.h"

/* Something done with one version, which may be done again with another. */
struct attempt {
    const struct selector *selector;
    bool needs_data;
    /* On the store itself or on its archive. */
    cairn_status (*run)(void *context, cairn_store *source, const struct version *version,
                        cairn_error *error);
    void *context;
    cairn_error fallback; /* Set, before `run` is called, once the head has failed. */
};

/* Survey, and run the attempt on the version that answers to its selector. "latest" falls back
 * along the head's line and then to the archive, and a version pruned meanwhile is chosen anew. */
cairn_status attempt_versions(cairn_store *store, struct attempt *attempt, cairn_error *error);

struct load {
    cairn_store *store;
    struct bind_request request;
    struct wanted_names wanted;
    struct rules renames;
    struct stream_events events;
    bool *touched;
    bool buffers_changed;
    const cairn_error *fallback;
    cairn_report *report;
};

/* To be ended whatever the status. */
cairn_status load_begin(struct load *load, cairn_store *store, cairn_state *state,
                        const cairn_load_options *options, cairn_error *error);
cairn_status load_version(struct load *load, cairn_store *source, const struct version *version,
                          cairn_error *error);
/* Local. A report that names only the version; load_version() makes a full one. */
cairn_status load_begin_report(struct load *load, const cairn_store *source,
                               const struct version *version, cairn_error *error);
/* Local. Hands the report over, if there is one to give and `report` is not NULL. */
void load_end(struct load *load, cairn_status status, cairn_report **report, cairn_error *error);

cairn_status load_selected(cairn_store *store, const struct selector *selector, cairn_state *state,
                           const cairn_load_options *options, cairn_report **report,
                           cairn_error *error);

#endif
