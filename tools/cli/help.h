/* The text of --help and of usage errors. */
#ifndef CAIRN_CLI_HELP_H
#define CAIRN_CLI_HELP_H

#include "verb.h"

/* Print the help for one verb or, if `verb` is NULL, for the program. Shell completion parses
 * both. */
void help_print(const char *program, const struct verb *verb);

/* Say, on standard error, what is wrong with the arguments and what would be right. */
void help_with_problem(const char *program, const struct arguments *arguments);

#endif
