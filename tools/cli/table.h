/* A table prints cells in aligned columns. Add the columns, then the rows. A column whose cells are
 * all empty is not shown. */
#ifndef CAIRN_CLI_TABLE_H
#define CAIRN_CLI_TABLE_H

#include "terminal.h"

enum alignment { LEFT, RIGHT, ON_POINT /* Numbers, with their decimal points in line. */ };

/* Starts zeroed. */
struct table {
    struct column *columns;
    size_t column_count;
    struct row *rows;
    size_t row_count;
};

/* If no column has a title, there is no heading. */
void table_column(struct table *table, const char *title, enum alignment alignment);

void table_row(struct table *table, enum style style);

/* The next cell of the last row. A row may end early. */
void table_cell(struct table *table, const char *format, ...) PRINTS(2, 3);

/* Add the next cell from `text`, and free that text. */
void table_take(struct table *table, char *text);

void table_skip(struct table *table, int cells);

/* Print it, unless it has no rows, and free it. */
void table_finish(struct table *table);

#endif
