/* Filling a cairn_error. Inside the engine `error` is never NULL. */
#ifndef CAIRN_BASE_ERROR_H
#define CAIRN_BASE_ERROR_H

#include "cairn.h"

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

void error_set(cairn_error *error, cairn_status status, const char *format, ...) PRINTF_LIKE(3, 4);

/* Record a failure and yield its status. A macro, so that analysers see which status that is. */
#define fail(error, status, ...) (error_set(error, status, __VA_ARGS__), (cairn_status)(status))

#define fail_memory(error) fail(error, CAIRN_NO_MEMORY, "out of memory")

/* Record the system error `code` after the message, under the status that it stands for. */
void error_set_system(cairn_error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* The status of an error that has been set. */
static inline cairn_status error_status(const cairn_error *error) {
    return error->status != CAIRN_OK ? error->status : CAIRN_IO;
}

#define fail_system(error, code, ...) \
    (error_set_system(error, code, __VA_ARGS__), error_status(error))

/* Put words before or after the message. */
void error_prefix(cairn_error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_append(cairn_error *error, const char *format, ...) PRINTF_LIKE(2, 3);

void error_clear(cairn_error *error);

#endif
