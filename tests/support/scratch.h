/* Scratch directories, and what tests ask about the files in them. */
#ifndef TESTS_SUPPORT_SCRATCH_H
#define TESTS_SUPPORT_SCRATCH_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A short string by value: test_format("node%d", 2).text lasts until the statement ends. */
typedef struct test_text {
    char text[1024];
} test_text;

test_text test_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Make an empty directory and work in it, so that tests use relative paths. It lies in memory,
 * where syncs are free, unless `on_disk` is set or /dev/shm is missing or small. */
void test_scratch_enter(bool on_disk);

/* Leave and remove it. With CAIRN_TEST_KEEP set, print its path instead. */
void test_scratch_leave(void);

typedef struct test_file {
    test_text path; /* Begins with the path that was listed. */
    uint64_t bytes;
} test_file;

typedef struct test_files {
    size_t count;
    test_file *items; /* Sorted by path. Release with free(). */
} test_files;

/* The regular files at or under `path`; none if it does not exist. */
test_files test_list_files(const char *path);

uint64_t test_tree_bytes(const char *path);

/* A hash of the names and contents of those files, to show that nothing changed. */
uint64_t test_tree_hash(const char *path);

void test_copy_tree(const char *from, const char *to);
void test_remove_tree(const char *path);
bool test_exists(const char *path);

void test_write_file(const char *path, const void *bytes, size_t length);

/* The contents and a NUL. Release with free(). `length` may be NULL. */
char *test_read_file(const char *path, size_t *length);

#endif
