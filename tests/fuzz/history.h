/* A catalog with a little of everything: a branch, metrics, a note, tags and a pruned version. */
#ifndef TESTS_FUZZ_HISTORY_H
#define TESTS_FUZZ_HISTORY_H

#include "history/catalog.h"

void sample_history(struct catalog *catalog);

/* Resolve the selector both ways, and check that what answers is what was asked for. */
bool try_selector(const char *text, const struct catalog *catalog);

#endif
