#include "volume/direct_io.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/numbers.h"
#include "volume/io.h"
#include "volume/volume.h"

/* A smaller file is read through the cache, and costs no second descriptor. */
enum { SMALLEST_DIRECT_READ = 2 << 20 };

struct direct_io {
    int buffered_fd;
    int direct_fd; /* -1 if there is none. */
    pthread_mutex_t mutex;

    /* Reading. The mapping is never touched: it only lets mincore() tell what is cached. */
    bool is_prepared;
    uint8_t *map;
    uint64_t map_size;

    /* Writing. */
    uint64_t expected_size;
    bool may_allocate;
    uint64_t allocated;
    uint64_t end_of_data;
};

struct direct_io *direct_io_new(int fd) {
    struct direct_io *io = malloc(sizeof *io);
    if (io != NULL) *io = (struct direct_io){fd, -1, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return io;
}

void direct_io_free(struct direct_io *io) {
    if (io == NULL) return;
    if (io->map != NULL) (void)munmap(io->map, io->map_size);
    if (io->direct_fd >= 0) (void)close(io->direct_fd);
    pthread_mutex_destroy(&io->mutex);
    free(io);
}

static int open_direct(const struct direct_io *io, int mode) {
    return open(descriptor_path(io->buffered_fd).text, mode | O_DIRECT | O_CLOEXEC);
}

/* Some file systems accept O_DIRECT when a file is opened, and refuse each request. */
static bool is_refusal(int code) {
    return code == EINVAL || code == EOPNOTSUPP;
}

/* ---- Reading --------------------------------------------------------------------------------- */

static void prepare_reading(struct direct_io *io) {
    struct stat status;
    pthread_mutex_lock(&io->mutex);
    if (!io->is_prepared && fstat(io->buffered_fd, &status) == 0 &&
        status.st_size >= SMALLEST_DIRECT_READ) {
        io->map_size = (uint64_t)status.st_size;
        void *map = mmap(NULL, io->map_size, PROT_NONE, MAP_SHARED, io->buffered_fd, 0);
        io->map = map != MAP_FAILED ? map : NULL;
        if (io->direct_fd < 0) io->direct_fd = open_direct(io, O_RDONLY);
    }
    io->is_prepared = true;
    pthread_mutex_unlock(&io->mutex);
}

int direct_io_read(struct direct_io *io, void *data, size_t size, uint64_t offset) {
    prepare_reading(io);
    int code = io->direct_fd >= 0 ? read_at(io->direct_fd, data, size, offset) : EINVAL;
    /* Whatever went wrong may be this descriptor's fault, and the caller can renew only its own. */
    return code != 0 && code != ENODATA ? read_at(io->buffered_fd, data, size, offset) : code;
}

/* To a user who may not write the file, Linux reports every page as cached. Such a user reads
 * through the cache. */
bool direct_io_is_cached(struct direct_io *io, uint64_t offset) {
    prepare_reading(io);
    if (io->map == NULL || offset >= io->map_size) return false;
    unsigned char resident = 0;
    uint8_t *page = io->map + offset - offset % (uint64_t)sysconf(_SC_PAGESIZE);
    return mincore(page, 1, &resident) == 0 && (resident & 1);
}

/* ---- Writing --------------------------------------------------------------------------------- */

void direct_io_begin_writing(struct direct_io *io, uint64_t expected_size) {
    io->expected_size = expected_size;
    io->direct_fd = open_direct(io, O_RDWR);
    io->may_allocate = io->direct_fd >= 0;
}

/* ext4 and XFS run direct writes in parallel only within space that is already allocated. Each
 * allocation waits for the writes in flight, so they are few and large. They also leave most of the
 * free space alone: a save may turn out to write little, and other ranks share the disk. */
static void allocate_ahead(struct direct_io *io, uint64_t end) {
    enum { FIRST_STEP = 16 << 20, GROWTH = 8, FRACTION_OF_FREE = 16 };
    if (!io->may_allocate || end <= io->allocated || end >= io->expected_size) return;
    struct statvfs space;
    uint64_t step = min_u64(max_u64(FIRST_STEP, GROWTH * io->allocated), io->expected_size - end);
    if (fstatvfs(io->buffered_fd, &space) == 0) {
        step = min_u64(step, space.f_bavail * space.f_frsize / FRACTION_OF_FREE);
    }
    off_t start = (off_t)io->allocated;
    io->allocated = end + step;
    if (fallocate(io->buffered_fd, 0, start, (off_t)io->allocated - start) == 0) return;
    /* The writes now allocate their own space, or report the cause. The attempt may have taken all
     * that was left of a quota, which statvfs() does not show and other ranks need. */
    io->may_allocate = false;
    (void)direct_io_end_writing(io);
}

int direct_io_write(struct direct_io *io, const void *data, size_t size, uint64_t offset) {
    pthread_mutex_lock(&io->mutex);
    io->end_of_data = max_u64(io->end_of_data, offset + size);
    allocate_ahead(io, offset + size);
    pthread_mutex_unlock(&io->mutex);

    bool is_bulk = io->expected_size > 0 && ((uintptr_t)data | size | offset) % VOLUME_BLOCK == 0;
    int code = is_bulk && io->direct_fd >= 0 ? write_at(io->direct_fd, data, size, offset) : EINVAL;
    if (!is_refusal(code)) return code;
    code = write_at(io->buffered_fd, data, size, offset);
    if (code == 0 && is_bulk) start_write_back(io->buffered_fd, offset, size);
    return code;
}

int direct_io_end_writing(struct direct_io *io) {
    if (io->allocated <= io->end_of_data) return 0;
    if (ftruncate(io->buffered_fd, (off_t)io->end_of_data) != 0) return errno;
    io->allocated = io->end_of_data;
    return 0;
}
