#ifndef TESTS_SUPPORT_STORM_H
#define TESTS_SUPPORT_STORM_H

#include "support/rank.h"

/* A hundred asynchronous saves with no pause, between the trainer's own collectives. Checks that
 * memory levels off and that the saves commit in turn. Runs over threads and over MPI. */
void storm_of_saves(test_rank *me);

#endif
