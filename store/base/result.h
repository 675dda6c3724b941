/* A result is a struct that the library returns to its caller. It owns an arena for all that it
 * points to, so that cairn_free() frees everything at once. */
#ifndef CAIRN_BASE_RESULT_H
#define CAIRN_BASE_RESULT_H

#include "base/arena.h"
#include "base/error.h"

/* Allocate a zeroed result of `size` bytes. Returns NULL when out of memory. */
void *result_new(size_t size);
/* Free a result, its arena and the results that it adopted. NULL is allowed. */
void result_free(const void *result);

struct arena *result_arena(void *result);

/* Make `result` the owner of the result `other`, so that both are freed together. `other` must not
 * have adopted any result itself. */
void result_adopt(void *result, const void *other);

/* CAIRN_NO_MEMORY if the result is NULL or its arena has failed. */
static inline cairn_status result_status(void *result, cairn_error *error) {
    return result != NULL && !result_arena(result)->failed ? CAIRN_OK : fail_memory(error);
}

/* Returns `result` if `status` is CAIRN_OK. Otherwise frees it and returns NULL. */
void *result_if(cairn_status status, void *result);

#endif
