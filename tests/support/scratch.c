#include "support/scratch.h"

#include <fcntl.h>
#include <fts.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "support/check.h"
#include "support/random.h"

/* Containers often have a /dev/shm of 64 MiB. */
#define ROOM_IN_MEMORY (UINT64_C(1) << 30)

static test_text scratch;
static char previous[PATH_MAX];

test_text test_format(const char *format, ...) {
    test_text result;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    CHECK_BETWEEN(length, 0, sizeof result.text - 1);
    return result;
}

static const char *scratch_parent(bool on_disk) {
    struct statvfs space;
    if (!on_disk && access("/dev/shm", W_OK) == 0 && statvfs("/dev/shm", &space) == 0 &&
        (uint64_t)space.f_bavail * space.f_frsize >= ROOM_IN_MEMORY)
        return "/dev/shm";
    const char *chosen = getenv("TMPDIR");
    return chosen ? chosen : "/tmp";
}

void test_scratch_enter(bool on_disk) {
    scratch = test_format("%s/cairn-test-XXXXXX", scratch_parent(on_disk));
    CHECK(getcwd(previous, sizeof previous) != NULL);
    CHECK(mkdtemp(scratch.text) != NULL);
    CHECK(chdir(scratch.text) == 0);
}

void test_scratch_leave(void) {
    CHECK(chdir(previous) == 0);
    if (getenv("CAIRN_TEST_KEEP"))
        (void)fprintf(stderr, "kept %s\n", scratch.text);
    else
        test_remove_tree(scratch.text);
}

static int by_name(const FTSENT **left, const FTSENT **right) {
    return strcmp((*left)->fts_name, (*right)->fts_name);
}

static void walk(const char *path, void (*visit)(const FTSENT *, void *), void *context) {
    test_text root = test_format("%s", path);
    FTS *tree = fts_open((char *[]){root.text, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    CHECK(tree != NULL);
    for (const FTSENT *entry = fts_read(tree); entry; entry = fts_read(tree)) visit(entry, context);
    (void)fts_close(tree);
}

static void list_entry(const FTSENT *entry, void *context) {
    test_files *files = context;
    if (entry->fts_info != FTS_F) return;
    test_file *items = realloc(files->items, (files->count + 1) * sizeof *items);
    CHECK(items != NULL);
    files->items = items;
    items[files->count++] =
        (test_file){test_format("%s", entry->fts_path), (uint64_t)entry->fts_statp->st_size};
}

test_files test_list_files(const char *path) {
    test_files files = {0};
    walk(path, list_entry, &files);
    return files;
}

static void measure_entry(const FTSENT *entry, void *bytes) {
    if (entry->fts_info == FTS_F) *(uint64_t *)bytes += (uint64_t)entry->fts_statp->st_size;
}

uint64_t test_tree_bytes(const char *path) {
    uint64_t bytes = 0;
    walk(path, measure_entry, &bytes);
    return bytes;
}

static void hash_entry(const FTSENT *entry, void *context) {
    uint64_t *hash = context;
    if (entry->fts_info != FTS_F) return;
    size_t length = 0;
    char *bytes = test_read_file(entry->fts_path, &length);
    *hash = test_hash(test_hash(*hash, entry->fts_path, entry->fts_pathlen), bytes, length);
    free(bytes);
}

uint64_t test_tree_hash(const char *path) {
    uint64_t hash = 0;
    walk(path, hash_entry, &hash);
    return hash;
}

typedef struct copying {
    const char *from;
    const char *to;
} copying;

static void copy_entry(const FTSENT *entry, void *context) {
    const copying *copy = context;
    test_text target = test_format("%s%s", copy->to, entry->fts_path + strlen(copy->from));
    if (entry->fts_info == FTS_D) CHECK(test_exists(target.text) || mkdir(target.text, 0777) == 0);
    if (entry->fts_info != FTS_F) return;
    size_t length = 0;
    char *bytes = test_read_file(entry->fts_path, &length);
    test_write_file(target.text, bytes, length);
    free(bytes);
}

void test_copy_tree(const char *from, const char *to) {
    CHECK(test_exists(from));
    walk(from, copy_entry, &(copying){from, to});
}

static void remove_entry(const FTSENT *entry, void *unused) {
    (void)unused;
    if (entry->fts_info != FTS_D && entry->fts_info != FTS_NS) CHECK(remove(entry->fts_path) == 0);
}

void test_remove_tree(const char *path) {
    walk(path, remove_entry, NULL);
}

bool test_exists(const char *path) {
    return access(path, F_OK) == 0;
}

void test_write_file(const char *path, const void *bytes, size_t length) {
    FILE *file = fopen(path, "wbe");
    if (!file) FAIL("cannot create %s", path);
    size_t written = fwrite(bytes, 1, length, file);
    CHECK(fclose(file) == 0 && written == length);
}

char *test_read_file(const char *path, size_t *length) {
    char *bytes = NULL;
    size_t total = 0;
    FILE *file = fopen(path, "rbe");
    if (!file) FAIL("cannot open %s", path);

    /* Files in /proc do not state their size. */
    FILE *copy = open_memstream(&bytes, &total);
    CHECK(copy != NULL);
    char block[1 << 16];
    while (!feof(file) && !ferror(file))
        (void)fwrite(block, 1, fread(block, 1, sizeof block, file), copy);
    CHECK(!ferror(file) && fclose(file) == 0 && fclose(copy) == 0);
    if (length) *length = total;
    return bytes;
}
