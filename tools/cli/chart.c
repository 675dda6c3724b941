#include "chart.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "text.h"
#include "words.h"

enum {
    INTERVALS = 4, /* Between the labels of an axis. */
    ROWS_PER_INTERVAL = 3,
    ROWS = INTERVALS * ROWS_PER_INTERVAL + 1,
    LEAST_COLUMNS = 20,
    MOST_COLUMNS = 120,
    LABEL_BYTES = 32
};

/* Past this ratio, a linear scale would flatten all but a spike. */
#define RATIO_FOR_LOG_SCALE 100

/* Long doubles, so that the distance between any two doubles is finite. */
struct scale {
    bool logarithmic;
    long double bottom;
    long double step; /* Between labels. */
};

struct chart {
    const struct point *points;
    size_t count;
    const struct point *lowest; /* Of the finite ones; NULL if there are none. */
    const struct point *highest;
    struct scale scale;
    char labels[INTERVALS + 1][LABEL_BYTES];
    int margin;
    int columns;
    int dots_across; /* In a cell. */
    int dots_down;
    unsigned char cells[ROWS][MOST_COLUMNS];
    bool broken[MOST_COLUMNS];
};

/* The smallest round step with which the labels span both values. */
static struct scale round_scale(long double low, long double high) {
    static const long double steps[] = {1, 1.5, 2, 2.5, 3, 4, 5, 6, 8};
    if (high - low <= fabsl(high) * 1e-15L) {
        long double margin = high != 0 ? fabsl(high) / 10 : 1;
        low -= margin;
        high += margin;
    }
    long double power = powl(10, floorl(log10l((high - low) / INTERVALS)));
    for (size_t i = 0;; i++) {
        size_t kinds = sizeof steps / sizeof *steps;
        if (i > 0 && i % kinds == 0) power *= 10;
        long double step = steps[i % kinds] * power;
        long double first = floorl(low / step + 1e-6L);
        if (first + INTERVALS >= high / step - 1e-6L)
            return (struct scale){false, first * step, step};
    }
}

static struct scale choose_scale(double low, double high) {
    if (low <= 0 || high / RATIO_FOR_LOG_SCALE <= low) return round_scale(low, high);
    return (struct scale){true, log10l(low), (log10l(high) - log10l(low)) / INTERVALS};
}

static void write_labels(struct chart *chart) {
    const struct scale *scale = &chart->scale;
    long double reach = fmaxl(fabsl(scale->bottom), fabsl(scale->bottom + INTERVALS * scale->step));
    int digits = scale->logarithmic ? 3 : (int)fminl(17, 4 + log10l(reach / scale->step));
    for (int i = 0; i <= INTERVALS; i++) {
        long double value = scale->bottom + i * scale->step;
        if (fabsl(value) < scale->step / 1000) value = 0;
        if (scale->logarithmic) value = powl(10, value);
        int width = snprintf(chart->labels[i], LABEL_BYTES, "%.*Lg", digits, value);
        if (width > chart->margin) chart->margin = width;
    }
}

static uint64_t iteration_span(const struct chart *chart) {
    return chart->points[chart->count - 1].iteration - chart->points[0].iteration;
}

static int dot_across(const struct chart *chart, uint64_t iteration) {
    if (iteration_span(chart) == 0) return 0;
    double part = (double)(iteration - chart->points[0].iteration) / (double)iteration_span(chart);
    return (int)lround(fmin(part, 1) * (chart->columns * chart->dots_across - 1));
}

/* A label stands for the middle of its row. */
static int dot_down(const struct chart *chart, double value) {
    const struct scale *scale = &chart->scale;
    long double height =
        ((scale->logarithmic ? log10l(value) : value) - scale->bottom) / scale->step;
    double row = (double)(INTERVALS - fminl(fmaxl(height, 0), INTERVALS)) * ROWS_PER_INTERVAL;
    return (int)((row + 0.5) * chart->dots_down);
}

static void set_dot(struct chart *chart, int across, int down, bool is_point) {
    static const unsigned char braille[4][2] = {{1, 8}, {2, 16}, {4, 32}, {64, 128}};
    unsigned char *cell = &chart->cells[down / chart->dots_down][across / chart->dots_across];
    if (chart->dots_down > 1) {
        *cell |= braille[down % 4][across % 2];
    } else if (*cell != '*') {
        *cell = is_point ? '*' : '.';
    }
}

static void draw_line(struct chart *chart, const struct point *from, const struct point *to) {
    int across = dot_across(chart, from->iteration);
    int down = dot_down(chart, from->value);
    int run = dot_across(chart, to->iteration) - across;
    int fall = dot_down(chart, to->value) - down;
    int steps = abs(run) > abs(fall) ? abs(run) : abs(fall);
    for (int i = 1; i < steps; i++) {
        double part = (double)i / steps;
        set_dot(chart, across + (int)lround(part * run), down + (int)lround(part * fall), false);
    }
    set_dot(chart, across + run, down + fall, true);
}

static void draw_points(struct chart *chart) {
    for (size_t i = 0; i < chart->count; i++) {
        const struct point *point = &chart->points[i];
        if (isfinite(point->value)) {
            draw_line(chart, i > 0 && isfinite(point[-1].value) ? point - 1 : point, point);
        } else {
            chart->broken[dot_across(chart, point->iteration) / chart->dots_across] = true;
        }
    }
}

static void say_trimmed(struct builder *line, enum style style) {
    char *text = builder_end(line);
    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == ' ') length--;
    say_styled(style, "%.*s", (int)length, text);
    free(text);
}

static void print_breaks(const struct chart *chart) {
    struct builder line;
    builder_begin(&line);
    fprintf(line.stream, "%*s", chart->margin + 2, "");
    for (int i = 0; i < chart->columns; i++)
        fputs(chart->broken[i] ? glyph("×", "x") : " ", line.stream);
    say_trimmed(&line, RED);
}

static void print_row(const struct chart *chart, int row) {
    bool labelled = row % ROWS_PER_INTERVAL == 0;
    struct builder line;
    builder_begin(&line);
    fprintf(line.stream, "%*s %s", chart->margin,
            labelled ? chart->labels[INTERVALS - row / ROWS_PER_INTERVAL] : "",
            labelled ? glyph("┤", "+") : glyph("│", "|"));
    for (int i = 0; i < chart->columns; i++) {
        unsigned cell = chart->cells[row][i];
        if (cell != 0 && chart->dots_down > 1) {
            /* U+2800 plus the dots, in UTF-8. */
            fprintf(line.stream, "\xe2%c%c", 0xa0 | cell >> 6, 0x80 | (cell & 0x3f));
        } else {
            fputc(cell != 0 ? (int)cell : ' ', line.stream);
        }
    }
    say_trimmed(&line, PLAIN);
}

/* The smallest of 1, 2, 5, 10, 20... at whose multiples the labels have room. */
static uint64_t tick_step(const struct chart *chart) {
    int room = snprintf(NULL, 0, "%" PRIu64, chart->points[chart->count - 1].iteration) + 4;
    double least = (double)iteration_span(chart) * room / chart->columns;
    uint64_t step = 1;
    for (int i = 0; (double)step < least && step <= UINT64_MAX / 5; i++) {
        step = i % 3 == 1 ? step / 2 * 5 : step * 2;
    }
    return step;
}

static void print_iterations(const struct chart *chart) {
    uint64_t first = chart->points[0].iteration;
    uint64_t step = tick_step(chart);
    uint64_t offset = (step - first % step) % step;
    if (offset > iteration_span(chart)) offset = 0;
    bool ticks[MOST_COLUMNS] = {0};
    struct builder labels;
    builder_begin(&labels);
    for (;; offset += step) {
        int column = dot_across(chart, first + offset) / chart->dots_across;
        char label[LABEL_BYTES];
        int width = snprintf(label, sizeof label, "%" PRIu64, first + offset);
        int start = column - width / 2 < chart->columns - width ? column - width / 2
                                                                : chart->columns - width;
        int gap = chart->margin + 2 + start - (int)ftell(labels.stream);
        ticks[column] = gap > 0 || ftell(labels.stream) == 0;
        if (ticks[column]) fprintf(labels.stream, "%*s%s", gap > 0 ? gap : 0, "", label);
        if (iteration_span(chart) - offset < step) break;
    }
    struct builder axis;
    builder_begin(&axis);
    fprintf(axis.stream, "%*s %s", chart->margin, "", glyph("└", "+"));
    for (int i = 0; i < chart->columns; i++) {
        fputs(ticks[i] ? glyph("┬", "+") : glyph("─", "-"), axis.stream);
    }
    say_trimmed(&axis, PLAIN);
    say_trimmed(&labels, PLAIN);
}

static void describe_point(struct builder *line, const char *role, const struct point *point) {
    builder_add(line, ", ", "%s %s at %" PRIu64, role, as_number(point->value).text,
                point->iteration);
}

void chart_print(const char *title, const struct point *points, size_t count) {
    struct chart chart = {.points = points, .count = count};
    const struct point *first_break = NULL;
    for (const struct point *point = points; point < points + count; point++) {
        if (!isfinite(point->value)) {
            if (first_break == NULL) first_break = point;
            continue;
        }
        if (chart.lowest == NULL || point->value <= chart.lowest->value) chart.lowest = point;
        if (chart.highest == NULL || point->value >= chart.highest->value) chart.highest = point;
    }

    struct builder summary;
    builder_begin(&summary);
    if (chart.lowest != NULL && chart.highest != NULL) {
        chart.scale = choose_scale(chart.lowest->value, chart.highest->value);
        write_labels(&chart);
        int room = terminal_columns(STDOUT_FILENO) - chart.margin - 3;
        chart.columns = (int)fmin(fmax(room, LEAST_COLUMNS), MOST_COLUMNS);
        chart.dots_across = terminal_has_unicode() ? 2 : 1;
        chart.dots_down = terminal_has_unicode() ? 4 : 1;
        draw_points(&chart);
        say_styled(BOLD, "%s by iteration%s", title, chart.scale.logarithmic ? " (log scale)" : "");
        if (first_break != NULL) print_breaks(&chart);
        for (int row = 0; row < ROWS; row++) print_row(&chart, row);
        print_iterations(&chart);
        describe_point(&summary, "lowest", chart.lowest);
        describe_point(&summary, "highest", chart.highest);
    } else {
        builder_add(&summary, "", "%s is never finite", title);
    }
    describe_point(&summary, "last", &points[count - 1]);
    say_trimmed(&summary, PLAIN);
    if (first_break == NULL) return;
    say_styled(RED, "%s not finite, first at iteration %" PRIu64, glyph("×", "x"),
               first_break->iteration);
}
