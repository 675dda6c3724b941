/* The graph draws the tree of versions beside the log, one row for each version, newest first. A
 * lane is one column of it, which follows a branch down to its parent:
 *
 *      *      @6   the head
 *      | *    @5
 *      |-*    @4   a branch joins the lane that leads to its parent
 *      *      @3
 */
#ifndef CAIRN_CLI_GRAPH_H
#define CAIRN_CLI_GRAPH_H

#include "cairn.h"

/* Starts zeroed. Lane 0 is the head's line. */
struct graph {
    uint64_t *lanes; /* The version that each leads to, or 0 if it is free. */
    size_t count;
};

/* The next row, for free(). */
char *graph_draw(struct graph *graph, const cairn_version_info *version);

/* Pass a version that is not shown. */
void graph_skip(struct graph *graph, const cairn_version_info *version);

void graph_free(struct graph *graph);

#endif
