/* A result is a struct that the library returns to its caller. It owns an arena for all that it
 * points to, so that cairn_free() frees everything at once. */
#ifndef CAIRN_BASE_RESULT_H
#define CAIRN_BASE_RESULT_H

#include "base/arena.h"
#include "base/error.h"

/* Zeroed. NULL when out of memory. */
void *result_new(size_t size);
/* NULL is allowed. */
void result_free(const void *result);

struct arena *result_arena(void *result);

/* Have the result `other`, which has adopted nothing itself, freed with `result`. */
void result_adopt(void *result, const void *other);

/* CAIRN_NO_MEMORY if the result is NULL or its arena has failed. */
cairn_status result_status(void *result, cairn_error *error);

/* The result if `status` is OK. Otherwise it is freed, and this gives NULL. */
void *result_if(cairn_status status, void *result);

#endif
