/* Pieces of output that several verbs share. */
#ifndef CAIRN_CLI_VIEWS_H
#define CAIRN_CLI_VIEWS_H

#include "cairn.h"
#include "table.h"

/* Red if it is bad, dim if it is pruned. */
enum style style_of_version(const cairn_version_info *version);

/* For free(): "head, bad, tag: release". */
char *marks_of_version(const cairn_version_info *version);

/* Or NULL. */
const cairn_metric *metric_of_version(const cairn_version_info *version, const char *name);

/* Columns for a tensor's type and statistics, and the cells that fill them. */
void add_tensor_columns(struct table *table);
void add_tensor_cells(struct table *table, const cairn_tensor_info *tensor);

/* A row for each tensor and value. */
void print_tensors(const cairn_listing *listing);

/* For free(), as the options of `prune`: "--keep-last 3 --keep-best 1:min:loss". */
char *describe_retention(const cairn_retention *retention);

#endif
