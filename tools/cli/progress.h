/* The progress line is one line on standard error. It is redrawn as work advances, and erased
 * before any other output. */
#ifndef CAIRN_CLI_PROGRESS_H
#define CAIRN_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *activity; /* Such as "importing". */
    bool open_ended;      /* The work takes many calls, so its total is not known. */
    uint64_t done;        /* Bytes done in the current call to the library. */
    uint64_t earlier;     /* Bytes done in earlier calls. */
    double drawn_at;
};

/* A cairn_progress, whose context is a struct progress. */
void progress_report(void *context, uint64_t done, uint64_t total);

void progress_erase(void);

#endif
