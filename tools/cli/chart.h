/* A line chart as wide as the terminal: Braille dots where the locale has them, else ASCII. */
#ifndef CAIRN_CLI_CHART_H
#define CAIRN_CLI_CHART_H

#include <stddef.h>
#include <stdint.h>

struct point {
    uint64_t iteration;
    double value; /* If it is not finite, it breaks the line and is marked above the chart. */
};

/* At least one point, in the order of their iterations. */
void chart_print(const char *title, const struct point *points, size_t count);

#endif
