/* Small functions on strings, paths and tensor names. */
#ifndef CAIRN_SAFETENSORS_TEXT_H
#define CAIRN_SAFETENSORS_TEXT_H

#include "failure.h"
#include "safetensors.h"

/* A new string for free(), or NULL. */
char *text_format(const char *format, ...) FORMATS(1, 2);

/* Give `warn` a message, unless it is NULL. */
void warning(safetensors_warn warn, const char *format, ...) FORMATS(2, 3);

/* The length of a prefix of names, without dots at its end. 0 for NULL. */
int prefix_length(const char *prefix);

bool text_ends_with(const char *text, const char *suffix);

/* The length of a path up to and including its last slash. */
int path_folder_length(const char *path);

/* What follows the last slash. */
const char *path_name(const char *path);

/* Also one that has lost a slash to code for paths, as in "s3:/bucket". */
bool path_is_url(const char *path);

/* Whether it ends in a slash or leads to a directory. */
bool path_is_folder(const char *path);

/* A new string for free(), or NULL. */
char *path_join(const char *folder, const char *name);

#endif
