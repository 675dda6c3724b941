/* Functions that fill a cairn_error: a status, and a one-line message for the user. Inside the
 * engine `error` is never NULL. */
#ifndef CAIRN_BASE_ERROR_H
#define CAIRN_BASE_ERROR_H

#include "cairn.h"

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

void error_set(cairn_error *error, cairn_status status, const char *format, ...) PRINTF_LIKE(3, 4);

/* Record a failure and evaluate to its status. It is a macro so that static analysers can see which
 * status is returned. */
#define fail(error, status, ...) (error_set(error, status, __VA_ARGS__), (cairn_status)(status))

#define fail_memory(error) fail(error, CAIRN_NO_MEMORY, "out of memory")

/* Record a failed system call. The text of the errno value `code` follows the message, and `code`
 * decides the status. */
void error_set_system(cairn_error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* The status of an error that has been set. Never CAIRN_OK, which static analysers need to see. */
static inline cairn_status error_status(const cairn_error *error) {
    return error->status != CAIRN_OK ? error->status : CAIRN_IO;
}

#define fail_system(error, code, ...) \
    (error_set_system(error, code, __VA_ARGS__), error_status(error))

/* Add text before or after the message. The status and the cause stay as they are. */
void error_prefix(cairn_error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_append(cairn_error *error, const char *format, ...) PRINTF_LIKE(2, 3);

void error_clear(cairn_error *error);

#endif
