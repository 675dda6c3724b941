/* Functions that fill a cairn_error, for code that uses only the public headers. They do not escape
 * the message, so the code that prints it must. */
#ifndef CAIRN_SAFETENSORS_FAILURE_H
#define CAIRN_SAFETENSORS_FAILURE_H

#include <errno.h>

#include "cairn.h"

#define FORMATS(text, first) __attribute__((format(printf, text, first)))

/* With a system error `code` other than 0, its description follows the message. */
void failure_set(cairn_error *error, cairn_status status, int code, const char *format, ...)
    FORMATS(4, 5);

/* Put words before the message. */
void failure_prefix(cairn_error *error, const char *format, ...) FORMATS(2, 3);

/* Record a failure and yield its status. Macros, so that analysers see which status that is. */
#define failure(error, status, ...) \
    (failure_set(error, status, 0, __VA_ARGS__), (cairn_status)(status))
#define system_failure(error, ...) (failure_set(error, CAIRN_IO, errno, __VA_ARGS__), CAIRN_IO)
#define memory_failure(error) failure(error, CAIRN_NO_MEMORY, "out of memory")

#endif
