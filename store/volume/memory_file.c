#include "volume/memory_file.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

uint64_t memory_file_largest(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

int memory_file_open(struct memory_file *file, uint64_t size) {
    *file = (struct memory_file){0};
    if (size > memory_file_largest()) return EFBIG; /* ftruncate() would raise SIGXFSZ. */
    int fd = memfd_create("cairn", MFD_CLOEXEC);
    if (fd < 0) return errno;
    void *bytes = ftruncate(fd, (off_t)size) == 0
                      ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                      : MAP_FAILED;
    if (bytes == MAP_FAILED) {
        int code = errno;
        (void)close(fd);
        return code;
    }
    memory_file_keep_sparse(bytes, size);
    *file = (struct memory_file){fd, bytes, size};
    return 0;
}

void memory_file_close(struct memory_file *file) {
    if (file->bytes == NULL) return;
    (void)madvise(file->bytes, file->size, MADV_REMOVE);
    (void)munmap(file->bytes, file->size);
    (void)close(file->fd);
    *file = (struct memory_file){0};
}

void memory_file_keep_sparse(void *mapping, uint64_t size) {
    (void)madvise(mapping, size, MADV_NOHUGEPAGE);
    /* A core dump would allocate every page in order to write it. */
    (void)madvise(mapping, size, MADV_DONTDUMP);
}
