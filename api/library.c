/* The public functions that need no handle. */
#include "base/result.h"
#include "cairn.h"

const char *cairn_status_name(cairn_status status) {
    static const char *const names[] = {[CAIRN_OK] = "ok",
                                        [CAIRN_INVALID] = "invalid",
                                        [CAIRN_EMPTY] = "empty",
                                        [CAIRN_NOT_FOUND] = "not-found",
                                        [CAIRN_MISMATCH] = "mismatch",
                                        [CAIRN_CONFLICT] = "conflict",
                                        [CAIRN_BUSY] = "busy",
                                        [CAIRN_DAMAGED] = "damaged",
                                        [CAIRN_DIVERGED] = "diverged",
                                        [CAIRN_NOT_A_STORE] = "not-a-store",
                                        [CAIRN_UNSUPPORTED] = "unsupported",
                                        [CAIRN_NO_SPACE] = "no-space",
                                        [CAIRN_NO_MEMORY] = "no-memory",
                                        [CAIRN_IO] = "io",
                                        [CAIRN_DEVICE] = "device",
                                        [CAIRN_TIMEOUT] = "timeout",
                                        [CAIRN_DISCONNECTED] = "disconnected",
                                        [CAIRN_ABORTED] = "aborted"};
    return (unsigned)status < sizeof names / sizeof *names ? names[status] : "unknown";
}

const char *cairn_version(void) {
    return CAIRN_VERSION;
}

void cairn_free(const void *result) {
    result_free(result);
}
