/* Runs that are long enough to have pages of history: the first is written by save 160, and another
 * after every 128 more. */
#ifndef TESTS_SUPPORT_LONG_RUN_H
#define TESTS_SUPPORT_LONG_RUN_H

#include "support/cluster.h"

enum { ONE_PAGE = 170, TWO_PAGES = 300 };

#define KEEP_TWO .retention = OPTIONS(cairn_retention, .keep_last = 2)
#define SMALL test_whole("small", CAIRN_F32, SHAPE(6, 4))

/* start_job() with the small tensor in place of the weights. */
bool start_small_job(test_rank *me, const char *nodes, const cairn_options *options);

/* Save these iterations, each with a loss of 1 / iteration and the iteration as every element of
 * the first shard, and wait for the archive. */
void save_run(test_rank *me, uint64_t first, uint64_t last);

/* Load the version, which must hold what save_run() gave that iteration. */
void resume_run(test_rank *me, const char *selector, uint64_t iteration);

/* The head's line is the iterations from 1 to `last`, with their losses. Local. */
void check_log(test_rank *me, uint64_t last);

/* Each of them has its statistics too. */
void check_history(test_rank *me, uint64_t last);

/* On every branch. Local. */
size_t count_versions(test_rank *me);

#endif
