#ifndef CAIRN_CLI_HELP_H
#define CAIRN_CLI_HELP_H

#include "verb.h"

/* For one verb or, if that is NULL, for the program. Shell completion reads both. */
void help_print(const char *program, const struct verb *verb);

/* Say, on standard error, what is wrong with the arguments and what would be right. */
void help_with_problem(const char *program, const struct arguments *arguments);

#endif
