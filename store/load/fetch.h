/* A fetch fills a binding's targets (see bind.h) from the version in tier_index(), from whichever
 * sites have its chunks. It is collective. */
#ifndef CAIRN_LOAD_FETCH_H
#define CAIRN_LOAD_FETCH_H

#include "device/stream_events.h"
#include "load/bind.h"

struct fetch_request {
    struct tier *tier;
    const struct version *version;
    const struct binding *binding;
    const struct stream_events *events;
    bool checks_copies; /* Warn if the version is short of copies. */
    /* For an update (see update.h), and otherwise NULL. Set, by target, where bytes change. */
    bool *changed;
    bool buffers_changed; /* Set once the data is known to be present, and reading begins. */
};

/* CAIRN_DAMAGED if every copy of some chunk is damaged. Damage to only some copies is a warning. */
cairn_status fetch_targets(struct fetch_request *request, cairn_error *error);

#endif
