/* A load fills a state from a version: it binds the names, fetches the chunks and reports what it
 * did. */
#ifndef CAIRN_LOAD_LOAD_H
#define CAIRN_LOAD_LOAD_H

#include "device/stream_events.h"
#include "load/bind.h"
#include "load/fallback.h"

struct load {
    struct committer *committer;
    struct bind_request request;
    struct wanted_names wanted;
    struct rules renames;
    struct stream_events events;
    bool *touched;
    bool buffers_changed;
    const struct attempt *attempt; /* That it is the context of. */
    cairn_report *report;
};

/* To be ended whatever the status. */
cairn_status load_begin(struct load *load, struct committer *committer, cairn_state *state,
                        const cairn_load_options *options, cairn_error *error);
/* Fill the state from one version in one tier. `context` is a struct load, so that this can be the
 * `run` of an attempt. */
cairn_status load_version(void *context, struct tier *source, const struct version *version,
                          cairn_error *error);
/* Local. A report that names only the version; load_version() makes a full one. */
cairn_status load_begin_report(struct load *load, const struct tier *source,
                               const struct version *version, cairn_error *error);
/* Local. Hands the report over, if there is one to give and `report` is not NULL. */
void load_end(struct load *load, cairn_status status, cairn_report **report, cairn_error *error);

cairn_status load_selected(struct committer *committer, struct archive *archive,
                           const struct selector *selector, cairn_state *state,
                           const cairn_load_options *options, cairn_report **report,
                           cairn_error *error);

#endif
