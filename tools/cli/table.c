#include "table.h"

#include <stdlib.h>
#include <string.h>

#include "text.h"

enum { GUTTER = 2 };

struct column {
    char *title;
    enum alignment alignment;
    int before; /* The largest widths before and after the point at which the cells align. */
    int after;
};

struct row {
    char **cells;
    size_t count;
    enum style style;
};

static char *PRINTS(1, 2) escaped(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = text_escaped_v(format, arguments);
    va_end(arguments);
    return text;
}

static int larger(int a, int b) {
    return a > b ? a : b;
}

static int width_before(enum alignment alignment, const char *cell) {
    if (alignment == LEFT) return 0;
    return alignment == RIGHT ? text_width(cell) : (int)strcspn(cell, ".e");
}

void table_column(struct table *table, const char *title, enum alignment alignment) {
    size_t at = table->column_count++;
    table->columns = must(reallocarray(table->columns, at + 1, sizeof *table->columns));
    table->columns[at] = (struct column){.title = escaped("%s", title), .alignment = alignment};
}

void table_row(struct table *table, enum style style) {
    size_t at = table->row_count++;
    if ((at & (at - 1)) == 0) {
        table->rows = must(reallocarray(table->rows, 2 * at + 1, sizeof *table->rows));
    }
    char **cells = must(calloc(table->column_count, sizeof *cells));
    table->rows[at] = (struct row){.cells = cells, .style = style};
}

void table_cell(struct table *table, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *cell = text_escaped_v(format, arguments);
    va_end(arguments);
    struct row *row = &table->rows[table->row_count - 1];
    struct column *column = &table->columns[row->count];
    row->cells[row->count++] = cell;
    int before = width_before(column->alignment, cell);
    column->before = larger(column->before, before);
    column->after = larger(column->after, text_width(cell) - before);
}

void table_take(struct table *table, char *text) {
    table_cell(table, "%s", text);
    free(text);
}

void table_skip(struct table *table, int cells) {
    table->rows[table->row_count - 1].count += (size_t)cells;
}

/* Print one row, or the heading if `row` is NULL. Padding is written only once text follows it, so
 * no line ends in spaces. */
static void print_row(const struct table *table, const struct row *row) {
    struct builder line;
    builder_begin(&line);
    int owed = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        if (column->before + column->after == 0) continue;
        int width = larger(column->before + column->after, text_width(column->title));
        const char *text = row != NULL ? row->cells[i] : column->title;
        if (text != NULL && text[0] != '\0') {
            int indent = row != NULL ? width - column->after - width_before(column->alignment, text)
                                     : width - text_width(text);
            if (column->alignment == LEFT) indent = 0;
            fprintf(line.stream, "%*s%s", owed + indent, "", text);
            owed = -indent - text_width(text);
        }
        owed += width + GUTTER;
    }
    char *text = builder_end(&line);
    if (row != NULL || text[0] != '\0') say_styled(row != NULL ? row->style : BOLD, "%s", text);
    free(text);
}

void table_finish(struct table *table) {
    if (table->row_count > 0) print_row(table, NULL);
    for (size_t i = 0; i < table->row_count; i++) {
        print_row(table, &table->rows[i]);
        for (size_t j = 0; j < table->column_count; j++) free(table->rows[i].cells[j]);
        free(table->rows[i].cells);
    }
    for (size_t i = 0; i < table->column_count; i++) free(table->columns[i].title);
    free(table->rows);
    free(table->columns);
}
