/* What every public function does before it reaches the engine. */
#ifndef CAIRN_API_CALL_H
#define CAIRN_API_CALL_H

#include "base/digest.h"
#include "operations/store.h"

/* The caller's error, cleared. If the caller gave none, one that lasts to the end of the block. */
#define CALL_ERROR(error) call_error(error, &(cairn_error){0})
cairn_error *call_error(cairn_error *error, cairn_error *spare);

/* After success the caller's error says so, whatever the engine recovered from on the way. */
cairn_status call_end(cairn_status status, cairn_error *error);

/* Copy a caller's struct, which may be NULL or from another release, to one of this release. */
cairn_status take_struct(void *own, size_t size, const void *given, const char *type,
                         cairn_error *error);
#define TAKE(type, own, given, error) take_struct(own, sizeof(type), given, #type, error)

/* Take `*retention`, unless it is NULL, into `own`, check it, and point `*retention` there. */
cairn_status take_retention(const cairn_retention **retention, cairn_retention *own,
                            cairn_error *error);

cairn_status take_load_options(const cairn_load_options *given, cairn_load_options *own,
                               cairn_error *error);
/* Add those that must match on all ranks to a digest. */
struct hash digest_load_options(struct hash digest, const cairn_load_options *options);

/* Whether a state was given, and has refused nothing. */
cairn_status check_state(const cairn_state *state, cairn_error *error);

static inline cairn_status require(const void *argument, const char *name, cairn_error *error) {
    return argument != NULL ? CAIRN_OK : fail(error, CAIRN_INVALID, "`%s` is NULL", name);
}

/* Whether the handle may be used at all. A failure here is local by its nature. */
cairn_status check_handle(const cairn_store *store, cairn_error *error);

/* Check the handle, and finish any background save. Return at once after a failure. */
cairn_status begin_collective(cairn_store *store, cairn_error *error);
cairn_status begin_local(cairn_store *store, cairn_error *error);

#endif
