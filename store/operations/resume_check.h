/* A load falls back to older versions, so none is deleted on request before the versions that a
 * job would resume from have been read. */
#ifndef CAIRN_OPERATIONS_RESUME_CHECK_H
#define CAIRN_OPERATIONS_RESUME_CHECK_H

#include "operations/store.h"

/* CAIRN_DAMAGED unless the newest whole version of the change's catalog has a sound copy, and the
 * newest full one. That takes long, so the locks are released and a job may go on saving. */
cairn_status resume_check(cairn_store *store, struct change *change, cairn_error *error);

#endif
