#include "progress.h"

#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "terminal.h"
#include "words.h"

#define SECONDS_BETWEEN_DRAWINGS 0.1
#define ERASE_TO_END "\033[K"

enum { BAR_COLUMNS = 24, COLUMNS_FOR_A_BAR = 70, LEAST_BYTES = 1 << 20 };

static atomic_bool on_screen;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void draw_bar(double fraction) {
    fputs("  ", stderr);
    for (int i = 0; i < BAR_COLUMNS; i++) {
        fputs(i + 1 <= fraction * BAR_COLUMNS ? glyph("█", "#") : glyph("░", "-"), stderr);
    }
}

void progress_report(void *context, uint64_t done, uint64_t total) {
    struct progress *progress = context;
    progress->done = done < total ? done : 0;
    if (done >= total) progress->earlier += total;
    bool is_last = done >= total && !progress->open_ended;
    bool is_due = is_last || now() - progress->drawn_at >= SECONDS_BETWEEN_DRAWINGS;
    if (total < LEAST_BYTES || !is_due) return;
    progress->drawn_at = now();

    on_screen = true;
    fprintf(stderr, "\r%s", progress->activity);
    if (progress->open_ended) {
        fprintf(stderr, "  %s" ERASE_TO_END, as_bytes(progress->earlier + progress->done).text);
        return;
    }
    double fraction = (double)done / (double)total;
    if (terminal_columns(STDERR_FILENO) >= COLUMNS_FOR_A_BAR) draw_bar(fraction);
    fprintf(stderr, " %3d%%  %s of %s" ERASE_TO_END, (int)(100 * fraction), as_bytes(done).text,
            as_bytes(total).text);
}

void progress_erase(void) {
    if (atomic_exchange(&on_screen, false)) fputs("\r" ERASE_TO_END, stderr);
}
