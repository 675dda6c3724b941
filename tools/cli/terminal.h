/* All output to the user. Names come from files, so control characters are escaped in every
 * line. */
#ifndef CAIRN_CLI_TERMINAL_H
#define CAIRN_CLI_TERMINAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRINTS(text, first) __attribute__((format(printf, text, first)))

enum style { PLAIN, BOLD, DIM, RED, GREEN, YELLOW };

/* Adopt the user's character set, and nothing else of the locale: numbers always have a point. */
void terminal_start(void);

/* Flush the output. False, with a message, if any of it was lost. */
bool terminal_finish(void);

/* `unicode` if the locale is UTF-8, otherwise `ascii`. */
const char *glyph(const char *unicode, const char *ascii);
bool terminal_has_unicode(void);
int terminal_columns(int fd);

/* A line on standard output. Styles show only on a terminal. */
void say(const char *format, ...) PRINTS(1, 2);
void say_styled(enum style style, const char *format, ...) PRINTS(2, 3);
void say_blank(void);

/* A line on standard error. */
void warn_user(const char *format, ...) PRINTS(1, 2);
void complain(const char *format, ...) PRINTS(1, 2);

#endif
