/* Time saves with no archive, and with one that takes bytes ten times more slowly than the saves
 * write them. Every version is due, and saves follow each other at once, so the archive is always
 * busy and always behind.
 *
 * Usage: bench_slow_archive SCRATCH ARCHIVE_SCRATCH MEBIBYTES ROUNDS
 * Both folders must exist, and ARCHIVE_SCRATCH must be on another device. */
#include <ftw.h>
#include <limits.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common.h"

enum { SAVES = 8, SLOWDOWN = 10, MOST_ROUNDS = 100 };

static dev_t archive_device;
static _Atomic double archive_seconds_per_byte;
static _Atomic uint64_t archived_bytes;

/* The linker sends the library's writes here. A rank has one uploader, so sleeping sets the rate.
 */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
ssize_t __real_pwrite64(int fd, const void *data, size_t size, off_t offset);
ssize_t __wrap_pwrite64(int fd, const void *data, size_t size, off_t offset);

ssize_t __wrap_pwrite64(int fd, const void *data, size_t size, off_t offset) {
    struct stat file;
    if (fstat(fd, &file) == 0 && file.st_dev == archive_device) {
        usleep((useconds_t)(1e6 * archive_seconds_per_byte * (double)size));
        archived_bytes += size;
    }
    return __real_pwrite64(fd, data, size, offset);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
    (void)file, (void)kind, (void)place;
    return remove(path);
}

static void remove_tree(const char *path) {
    require(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0, "cannot remove a store");
    sync();
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *numbers, size_t count) {
    qsort(numbers, count, sizeof *numbers, compare_doubles);
    return (numbers[(count - 1) / 2] + numbers[count / 2]) / 2;
}

/* The mean seconds of a save. A mean, so that one save which waits for the archive shows. */
static double time_saves(const char *path, const char *archive, float *weights, uint64_t count) {
    cairn_options options = {
        .size = sizeof options, .archive = archive, .archive_every = archive != NULL};
    cairn_error error;
    cairn_store *store = NULL;
    cairn_state *state = NULL;
    require_ok(cairn_state_new(&state, &error), &error);
    add_vector(state, weights, count, 0, 1);
    require_ok(cairn_open(path, &options, &store, &error), &error);
    double seconds = 0;
    for (uint64_t iteration = 1; iteration <= SAVES; iteration++) {
        for (uint64_t i = 0; i < count; i += 256) weights[i] += 1;
        double start = seconds_now();
        require_ok(cairn_save(store, iteration, state, NULL, &error), &error);
        seconds += seconds_now() - start;
    }
    uint64_t during_saves = archived_bytes;
    archive_seconds_per_byte = 0;
    require_ok(cairn_close(store, &error), &error);
    cairn_state_free(state);
    remove_tree(path);
    if (archive != NULL) {
        uint64_t saved = SAVES * count * sizeof *weights;
        require(during_saves > saved / 100 && during_saves < saved / 2, "the archive was not slow");
        require(archived_bytes >= saved, "the archive did not catch up");
        remove_tree(archive);
    }
    archived_bytes = 0;
    return seconds / SAVES;
}

int main(int argc, char **argv) {
    require(argc == 5, "usage: bench_slow_archive SCRATCH ARCHIVE_SCRATCH MEBIBYTES ROUNDS");
    struct stat local;
    struct stat remote;
    require(stat(argv[1], &local) == 0 && stat(argv[2], &remote) == 0, "a folder is missing");
    require(local.st_dev != remote.st_dev, "the folders are on one device");
    archive_device = remote.st_dev;
    char path[PATH_MAX];
    char archive[PATH_MAX];
    snprintf(path, sizeof path, "%s/cairn-bench-%d", argv[1], getpid());
    snprintf(archive, sizeof archive, "%s/cairn-bench-%d", argv[2], getpid());

    uint64_t bytes = parse_count(argv[3]) << 20;
    uint64_t rounds = parse_count(argv[4]);
    require(rounds <= MOST_ROUNDS, "too many rounds");
    uint64_t count = bytes / sizeof(float);
    float *weights = malloc(bytes);
    require(weights != NULL, "out of memory");
    for (uint64_t i = 0; i < count; i++) weights[i] = (float)(i % 1000);

    double ratios[MOST_ROUNDS];
    for (uint64_t round = 0; round < rounds; round++) {
        double alone = time_saves(path, NULL, weights, count);
        archive_seconds_per_byte = SLOWDOWN * alone / (double)bytes;
        double archiving = time_saves(path, archive, weights, count);
        ratios[round] = archiving / alone;
        printf("no archive %.3f s, slow archive %.3f s\n", alone, archiving);
    }
    double middle = median(ratios, rounds);
    printf("a save takes %.2fx as long (%.2fx to %.2fx)\n", middle, ratios[0], ratios[rounds - 1]);
    free(weights);
    return 0;
}
