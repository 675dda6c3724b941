/* A kernel file is one of the small text files in /proc and /sys. */
#ifndef CAIRN_BASE_KERNEL_FILE_H
#define CAIRN_BASE_KERNEL_FILE_H

#include <stddef.h>

/* Read one into a string. `text` is empty if there is no such file. */
void read_kernel_file(const char *path, char *text, size_t capacity);

#endif
