#include "support/files.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void link_tree(const char *from, const char *to) {
    DIR *directory = opendir(from);
    if (!directory) {
        CHECK(link(from, to) == 0);
        return;
    }
    CHECK(mkdir(to, 0777) == 0);
    for (const struct dirent *file = readdir(directory); file; file = readdir(directory)) {
        if (file->d_name[0] == '.') continue;
        link_tree(test_format("%s/%s", from, file->d_name).text,
                  test_format("%s/%s", to, file->d_name).text);
    }
    CHECK(closedir(directory) == 0);
}

void snapshot(const char *from, const char *to) {
    test_remove_tree(to);
    if (test_exists(from)) link_tree(from, to);
}

ino_t inode_of(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 ? facts.st_ino : 0;
}

bool is_snapshot(const char *one, const char *other) {
    test_files files = test_list_files(one);
    bool same = files.count == count_files(other, "");
    for (size_t i = 0; same && i < files.count; i++) {
        const char *path = files.items[i].path.text;
        same = inode_of(path) == inode_of(test_format("%s%s", other, path + strlen(one)).text);
    }
    free(files.items);
    return same;
}

test_files files_ending(const char *path, const char *ending) {
    test_files files = test_list_files(path);
    size_t kept = 0;
    for (size_t i = 0; i < files.count; i++) {
        const char *name = files.items[i].path.text;
        size_t length = strlen(name);
        if (length >= strlen(ending) && strcmp(name + length - strlen(ending), ending) == 0)
            files.items[kept++] = files.items[i];
    }
    files.count = kept;
    return files;
}

size_t count_files(const char *path, const char *ending) {
    test_files files = files_ending(path, ending);
    free(files.items);
    return files.count;
}

test_text nth_file(const char *path, const char *ending, size_t nth) {
    test_files files = files_ending(path, ending);
    CHECK(nth < files.count);
    test_text name = files.items[nth].path;
    free(files.items);
    return name;
}

static void replace_file(const char *path, char *bytes, size_t length) {
    CHECK(unlink(path) == 0);
    test_write_file(path, bytes, length);
    free(bytes);
}

void flip_bit(const char *path, uint64_t bit) {
    size_t length = 0;
    char *bytes = test_read_file(path, &length);
    CHECK(bit / 8 < length);
    bytes[bit / 8] ^= (char)(1 << bit % 8);
    replace_file(path, bytes, length);
}

void cut_file(const char *path, uint64_t length) {
    size_t whole = 0;
    char *bytes = test_read_file(path, &whole);
    CHECK(length < whole);
    replace_file(path, bytes, length);
}

void cut_segments(const char *path) {
    for (size_t i = 0; i < count_files(path, ".chunks"); i++)
        cut_file(nth_file(path, ".chunks", i).text, 0);
}

/* Where the shard starts in the file, or -1. */
static int64_t find_shard(const char *path, test_shard shard, uint64_t generation) {
    enum { SAMPLE = 32 };
    CHECK(test_shard_bytes(&shard) >= SAMPLE);
    shard.data = test_alloc(test_shard_bytes(&shard));
    test_shard_fill(&shard, generation);
    size_t length = 0;
    char *bytes = test_read_file(path, &length);
    const char *found = memmem(bytes, length, shard.data, SAMPLE);
    int64_t offset = found ? found - bytes : -1;
    free(bytes);
    free(shard.data);
    return offset;
}

test_files files_holding(const char *path, test_shard shard, uint64_t generation) {
    test_files files = files_ending(path, ".chunks");
    size_t kept = 0;
    for (size_t i = 0; i < files.count; i++) {
        if (find_shard(files.items[i].path.text, shard, generation) >= 0)
            files.items[kept++] = files.items[i];
    }
    files.count = kept;
    return files;
}

size_t count_copies(const char *path, test_shard shard, uint64_t generation) {
    test_files files = files_holding(path, shard, generation);
    free(files.items);
    return files.count;
}

test_text rot_shard(const char *path, test_shard shard, uint64_t generation) {
    test_files files = files_holding(path, shard, generation);
    CHECK(files.count > 0);
    for (size_t i = 0; i < files.count; i++) {
        const char *file = files.items[i].path.text;
        flip_bit(file, (uint64_t)find_shard(file, shard, generation) * 8);
    }
    test_text first = files.items[0].path;
    free(files.items);
    return first;
}
