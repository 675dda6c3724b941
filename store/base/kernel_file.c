#include "base/kernel_file.h"

#include <fcntl.h>
#include <unistd.h>

void read_kernel_file(const char *path, char *text, size_t capacity) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd >= 0 ? read(fd, text, capacity - 1) : 0;
    text[length > 0 ? length : 0] = '\0';
    if (fd >= 0) (void)close(fd);
}
