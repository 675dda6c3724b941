/* A view is a piece of output that several verbs share, such as the columns that describe a
 * tensor. */
#ifndef CAIRN_CLI_VIEWS_H
#define CAIRN_CLI_VIEWS_H

#include "cairn.h"
#include "table.h"

/* A summary is a table of labels and values. add_label() begins a row, and the caller adds the
 * value's cell. */
struct table summary_new(void);
struct table *add_label(struct table *summary, const char *label);

/* The style of a version's row: red if it has a bad tensor, and dim if its data was pruned. */
enum style style_of_version(const cairn_version_info *version);

/* A version's marks, such as "head, bad, tag: release". The caller frees the text. */
char *marks_of_version(const cairn_version_info *version);

/* The version's metric of that name, or NULL. */
const cairn_metric *metric_of_version(const cairn_version_info *version, const char *name);

/* Columns for a tensor's type and statistics, and the cells that fill them. */
void add_tensor_columns(struct table *table);
void add_tensor_cells(struct table *table, const cairn_tensor_info *tensor);

/* A row for each tensor and value. */
void print_tensors(const cairn_listing *listing);

/* A retention policy as the options of `prune`, such as "--keep-last 3 --keep-best 1:min:loss". The
 * caller frees the text. */
char *describe_retention(const cairn_retention *retention);

#endif
