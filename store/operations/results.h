/* The structs that queries return, built in a result's arena. All of it is local, and running out
 * of memory fails the arena. */
#ifndef CAIRN_OPERATIONS_RESULTS_H
#define CAIRN_OPERATIONS_RESULTS_H

#include "history/line.h"
#include "operations/store.h"
#include "sites/index.h"

const cairn_version_info *describe_version(struct arena *arena, const struct catalog *catalog,
                                           const struct line *line, const struct version *version);

const cairn_tensor_info *describe_tensor(struct arena *arena, const struct index *index,
                                         const struct rules *rules, const struct version *version,
                                         const struct tensor *tensor);

cairn_status describe_history(const cairn_store *store, const cairn_log_options *options,
                              cairn_history **history, cairn_error *error);
cairn_status describe_one_version(const cairn_store *store, const struct version *version,
                                  cairn_version_info **info, cairn_error *error);
cairn_status describe_last_saved(const cairn_store *store, cairn_version_info **info,
                                 cairn_error *error);
cairn_status describe_store(const cairn_store *store, cairn_store_info **info, cairn_error *error);

#endif
