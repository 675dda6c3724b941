/* A catalog with a little of everything: a branch, metrics, a note, tags and a pruned version. */
#ifndef TESTS_FUZZ_HISTORY_H
#define TESTS_FUZZ_HISTORY_H

#include "history/merge.h"

void sample_history(struct catalog *catalog);

/* Resolve the selector both ways, and check that what answers is what was asked for. */
bool try_selector(const char *text, const struct catalog *catalog, const struct page_cache *cache);

/* The `fetch` of a source to which every page that is not in its cache is lost. */
cairn_status fetch_nothing(void *context, uint64_t id, uint64_t first, cairn_error *error);

/* Merge, prune and trim, and check that the result has its head and can be read back. */
void merge_and_prune(const struct merge *merge);

#endif
