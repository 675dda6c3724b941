/* Running a verb's work for each new version of a store, as --follow asks. */
#ifndef CAIRN_CLI_FOLLOWING_H
#define CAIRN_CLI_FOLLOWING_H

#include "arguments.h"

/* Collective. `is_first` until it has succeeded once. */
typedef cairn_status version_work(cairn_store *store, const struct arguments *arguments,
                                  const cairn_listing *listing, bool is_first, cairn_error *error);

/* Do the work for the head, and again whenever the head has moved, until --wait has passed with no
 * new version. One that is pruned or damaged is skipped. Collective. */
cairn_status follow_head(cairn_store *store, const struct arguments *arguments, version_work *work,
                         cairn_error *error);

#endif
