/* Short ways to set values and to ask a store questions. */
#ifndef TESTS_SUPPORT_QUERIES_H
#define TESTS_SUPPORT_QUERIES_H

#include "support/rank.h"
#include "support/scratch.h"

/* Set a value to a string, without its NUL, or read one back. Local. */
void test_set_text(test_rank *me, const char *name, const char *text, cairn_sharing sharing);
test_text test_get_text(test_rank *me, const char *name);

/* Save the state without filling it first. */
void test_save_as_is(test_rank *me, uint64_t iteration);

/* Save as test_save() does, with the metric "loss". */
void test_save_loss(test_rank *me, uint64_t iteration, double loss);

/* Add a word to a list that spaces separate. */
void test_append(test_text *list, const char *word);
test_text test_join(cairn_names names);

/* The numbers of cairn_describe(); its pointers are NULL. Local. */
cairn_store_info test_info(test_rank *me);

/* The log's iterations, newest first, with pruned ones in brackets: "6 5 (4) 3". Local. */
test_text test_log(test_rank *me, const cairn_log_options *options);

/* The numbers of the version that a selector names; its pointers are NULL. */
cairn_version_info test_version(test_rank *me, const char *selector);
test_text test_version_id(test_rank *me, const char *selector);

/* The entry of that name, which must be there. Local. */
const cairn_tensor_info *test_find(const cairn_listing *listing, const char *name);

/* A hash, or the size, of every file in the scratch directory, taken while no rank is at work. */
uint64_t test_files_hash(test_rank *me);
uint64_t test_files_bytes(test_rank *me);

#endif
