#include "terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "progress.h"
#include "text.h"

static bool has_colour;

/* If a standard descriptor is closed, the next file to be opened gets its number, and output would
 * go into that file. So open a placeholder. It is read-only, so that writing to it still fails. */
static void fill_standard_descriptors(void) {
    int fd = 0;
    while (fd >= 0 && fd <= STDERR_FILENO) fd = open("/dev/null", O_RDONLY);
    if (fd >= 0) close(fd);
}

void terminal_start(void) {
    fill_standard_descriptors();
    setlocale(LC_CTYPE, "");
    /* Ignoring these signals turns them into write errors, which are reported after cleaning up. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    const char *kind = getenv("TERM");
    const char *no_colour = getenv("NO_COLOR");
    has_colour = isatty(STDOUT_FILENO) && kind != NULL && strcmp(kind, "dumb") != 0 &&
                 (no_colour == NULL || no_colour[0] == '\0');
}

bool terminal_finish(void) {
    progress_erase();
    /* The errno of an earlier failed write is lost, so write one more byte to get it again. */
    bool failed = ferror(stdout);
    if (failed) putchar('\n');
    errno = EIO;
    if (fflush(stdout) == 0 && !failed) return true;
    /* A closed pipe, as after `| head`, is not worth a message. */
    if (errno != EPIPE) complain("cannot write to standard output: %s", strerror(errno));
    return false;
}

bool terminal_has_unicode(void) {
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

const char *glyph(const char *unicode, const char *ascii) {
    return terminal_has_unicode() ? unicode : ascii;
}

int terminal_columns(int fd) {
    enum { USUAL = 80, MOST = 1000 };
    const char *asked = getenv("COLUMNS");
    long columns = asked != NULL ? strtol(asked, NULL, 10) : 0;
    struct winsize size;
    if (columns <= 0 && ioctl(fd, TIOCGWINSZ, &size) == 0) columns = size.ws_col;
    return columns > 0 && columns <= MOST ? (int)columns : USUAL;
}

static void PRINTS(4, 0) put_line(FILE *stream, enum style style, const char *lead,
                                  const char *format, va_list arguments) {
    static const int codes[] = {[BOLD] = 1, [DIM] = 2, [RED] = 31, [GREEN] = 32, [YELLOW] = 33};
    progress_erase();
    char *line = text_escaped_v(format, arguments);
    if (style != PLAIN && has_colour) {
        fprintf(stream, "\033[%dm%s%s\033[0m\n", codes[style], lead, line);
    } else {
        fprintf(stream, "%s%s\n", lead, line);
    }
    free(line);
}

#define PUT_LINE(stream, style, lead)                     \
    do {                                                  \
        va_list arguments;                                \
        va_start(arguments, format);                      \
        put_line(stream, style, lead, format, arguments); \
        va_end(arguments);                                \
    } while (0)

void say(const char *format, ...) {
    PUT_LINE(stdout, PLAIN, "");
}

void say_styled(enum style style, const char *format, ...) {
    PUT_LINE(stdout, style, "");
}

void say_blank(void) {
    say("%s", "");
}

void warn_user(const char *format, ...) {
    PUT_LINE(stderr, PLAIN, "cairn: warning: ");
}

void complain(const char *format, ...) {
    PUT_LINE(stderr, PLAIN, "cairn: ");
}
