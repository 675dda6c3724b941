/* One line on standard error that is drawn over and over, and erased before any other output. */
#ifndef CAIRN_CLI_PROGRESS_H
#define CAIRN_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *activity; /* Such as "importing". */
    bool open_ended;      /* The work is many calls, so no total is the whole. */
    uint64_t done;        /* In the current call, and... */
    uint64_t earlier;     /* ...in those before it. */
    double drawn_at;
};

/* A cairn_progress, whose context is a struct progress. */
void progress_report(void *context, uint64_t done, uint64_t total);

void progress_erase(void);

#endif
