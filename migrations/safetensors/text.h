#ifndef CAIRN_SAFETENSORS_TEXT_H
#define CAIRN_SAFETENSORS_TEXT_H

#include "failure.h"

/* A new string for free(), or NULL. */
char *text_format(const char *format, ...) FORMATS(1, 2);

bool text_ends_with(const char *text, const char *suffix);

/* The length of a path up to and including its last slash. */
int path_folder_length(const char *path);

/* Whether it ends in a slash or leads to a directory. */
bool path_is_folder(const char *path);

/* A new string for free(), or NULL. */
char *path_join(const char *folder, const char *name);

#endif
