/* What the process of one rank does: it takes commands from the test, and calls the library. */
#ifndef TESTS_ARCHIVE_ALLOCATIONS_RANK_H
#define TESTS_ARCHIVE_ALLOCATIONS_RANK_H

#include "archive/allocations/job.h"
#include "support/check.h"

struct rank_reply {
    struct reply reply;
    test_outcome checks; /* Of the rank's own checks of what it loaded. */
};

/* For each command that arrives on `channel`, fill `shared` and send back one byte. */
_Noreturn void rank_serve(const struct job_setup *setup, struct sockets *sockets, int channel,
                          struct rank_reply *shared);

#endif
