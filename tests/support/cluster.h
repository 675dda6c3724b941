/* Short ways to run jobs of threads on a small model, for tests that need no interposed fault. */
#ifndef TESTS_SUPPORT_CLUSTER_H
#define TESTS_SUPPORT_CLUSTER_H

#include "support/files.h"
#include "support/queries.h"
#include "support/support.h"

#define WEIGHTS test_whole("weights", CAIRN_F32, SHAPE(24, 1024))
#define KEEP_ONE OPTIONS(cairn_retention, .keep_last = 1)
#define COPIES(n) OPTIONS(cairn_options, .copies = (n))

/* The rows that one of so many ranks holds. */
#define ROWS(rank, ranks) test_split(WEIGHTS, 0, rank, ranks)

/* Start a job with a rank for each digit of `nodes`, on that node, holding its rows of the
 * weights. All ranks of the test call this; it returns whether this one is in the job. */
bool start_job(test_rank *me, const char *nodes, const cairn_options *options);

/* Save the state as it is, so that its chunks become references. */
void save_unchanged(test_rank *me, uint64_t iteration);

cairn_status try_prune(test_rank *me, uint64_t keep_last);

/* Take the warnings, of which some rank must have one. Returns those of this rank, as lines. */
test_text expect_warning(test_rank *me);
void expect_no_warning(test_rank *me);

void check_verifies(test_rank *me);

/* Verify, which must find faults. Release the result with cairn_free(). */
cairn_health *find_faults(test_rank *me, const char *selector);

/* The first of that kind, or NULL. */
const cairn_fault *fault_of_kind(const cairn_health *health, cairn_fault_kind kind);

#endif
