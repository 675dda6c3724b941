#include "faults/harness/power.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/check.h"
#include "support/random.h"

enum { SECTOR = 512 };

static bool changes_names(const struct entry *entry) {
    return entry->kind <= ENTRY_UNLINK;
}

/* File systems reuse inodes, so the newest creation is the one that is meant. */
static size_t creation_of(const struct recording *recording, uint64_t inode) {
    for (size_t i = recording->count; i-- > 0;) {
        const struct entry *entry = recording->changes[i].entry;
        if (entry->kind <= ENTRY_CREATE && entry->inode == inode) return i;
    }
    return NO_ENTRY;
}

struct recording recording_read(const char *journal) {
    size_t length = 0;
    struct recording recording = {.bytes = test_read_file(journal, &length)};
    recording.changes = test_alloc(length / sizeof(struct entry) * sizeof(struct change));
    for (size_t at = 0; at < length;) {
        const struct entry *entry = (const void *)(recording.bytes + at);
        struct change *change = &recording.changes[recording.count++];
        change->entry = entry;
        change->file = creation_of(&recording, entry->inode);
        change->parent = creation_of(&recording, entry->parent);
        at += sizeof *entry + (entry->length + 7) / 8 * 8;
    }
    return recording;
}

void recording_free(struct recording *recording) {
    free(recording->bytes);
    free(recording->changes);
}

test_text change_describe(const struct recording *recording, size_t change) {
    static const char *const kinds[] = {"mkdir",  "create", "rename", "unlink", "write",
                                        "resize", "sync",   "begun",  "done"};
    const struct entry *entry = recording->changes[change].entry;
    size_t file = recording->changes[change].file;
    const char *path = entry->path;
    if (!changes_names(entry) && file != NO_ENTRY) path = recording->changes[file].entry->path;
    return test_format("change %zu (%s %s)", change, kinds[entry->kind], path);
}

static bool makes_safe(const struct change *sync, const struct change *change) {
    const struct entry *entry = change->entry;
    if (sync->entry->kind != ENTRY_SYNC) return false;
    if (changes_names(entry)) return sync->entry->inode == entry->parent;
    return entry->kind < ENTRY_SYNC && sync->file == change->file;
}

static bool is_safe(const struct recording *recording, const struct outage *outage, size_t change) {
    for (size_t i = change + 1; i < outage->after; i++) {
        if (i != outage->missing_sync &&
            makes_safe(&recording->changes[i], &recording->changes[change]))
            return true;
    }
    return false;
}

static bool is_temporary(const char *path) {
    return strstr(path, ".tmp") != NULL;
}

bool sync_has_work(const struct recording *recording, size_t sync) {
    struct outage just_before = {.after = sync, .missing_sync = NO_ENTRY};
    for (size_t i = 0; i < sync; i++) {
        const struct change *change = &recording->changes[i];
        const char *path = change->entry->path;
        bool matters =
            change->entry->kind != ENTRY_UNLINK && !is_temporary(path) && !strstr(path, "/cairn.");
        if (matters && makes_safe(&recording->changes[sync], change) &&
            !is_safe(recording, &just_before, i))
            return true;
    }
    return false;
}

static size_t unsafe_names_from(const struct recording *recording, const struct outage *outage,
                                size_t first) {
    size_t count = 0;
    for (size_t i = first; i < outage->after; i++)
        count += changes_names(recording->changes[i].entry) && !is_safe(recording, outage, i);
    return count;
}

size_t outage_unsafe_names(const struct recording *recording, const struct outage *outage) {
    return unsafe_names_from(recording, outage, 0);
}

static bool toss(const struct outage *outage, size_t change, uint64_t sector) {
    return test_mix(test_mix(outage->seed + change) + sector) & 1;
}

static bool survives(const struct recording *recording, const struct outage *outage,
                     size_t change) {
    if (outage->survivors == ALL_SURVIVE || is_safe(recording, outage, change)) return true;
    bool name = changes_names(recording->changes[change].entry);
    switch (outage->survivors) {
    case NAMES_SURVIVE:
        return name;
    case LAST_NAME_SURVIVES:
        return name && unsafe_names_from(recording, outage, change + 1) == 0;
    case ALL_BUT_ONE_NAME_SURVIVE:
        return !name || unsafe_names_from(recording, outage, change + 1) != outage->seed;
    case SOME_SURVIVE:
        return toss(outage, change, UINT64_MAX);
    default:
        return false;
    }
}

/* ---- Rebuilding ------------------------------------------------------------------------------ */

struct name {
    const char *path; /* NULL once it is gone. */
    size_t file;
    size_t parent;
};

struct image {
    const struct recording *recording;
    const struct outage *outage;
    bool dry_run;
    uint64_t hash;
    size_t count;
    struct name *names;
};

static void forget(struct image *image, const char *path) {
    for (size_t i = 0; i < image->count; i++) {
        struct name *name = &image->names[i];
        if (name->path && strcmp(name->path, path) == 0) name->path = NULL;
    }
}

static void replay_names(struct image *image) {
    for (size_t i = 0; i < image->outage->after; i++) {
        const struct change *change = &image->recording->changes[i];
        const struct entry *entry = change->entry;
        if (!changes_names(entry) || !survives(image->recording, image->outage, i)) continue;
        forget(image, entry->path);
        if (entry->kind == ENTRY_RENAME) forget(image, entry->old_path);
        if (entry->kind != ENTRY_UNLINK)
            image->names[image->count++] = (struct name){entry->path, change->file, change->parent};
    }
}

/* A file whose directory was lost is lost with it. */
static bool is_reachable(const struct image *image, const struct name *name) {
    if (!name->path || name->parent == NO_ENTRY) return name->path != NULL;
    for (const struct name *other = image->names; other < name; other++) {
        if (other->file == name->parent) return other->path != NULL;
    }
    return false;
}

static void replay_write(struct image *image, int fd, size_t change, bool torn) {
    const struct entry *entry = image->recording->changes[change].entry;
    const char *data = (const char *)(entry + 1);
    for (uint64_t done = 0, length = 0; done < entry->length; done += length) {
        length = torn && entry->length - done > SECTOR ? SECTOR : entry->length - done;
        if (torn && toss(image->outage, change, done)) continue;
        CHECK(pwrite(fd, data + done, length, (off_t)(entry->offset + done)) == (ssize_t)length);
    }
}

static void replay_file(struct image *image, const struct name *name) {
    const struct recording *recording = image->recording;
    const struct outage *outage = image->outage;
    int fd = image->dry_run ? -1 : open(name->path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    CHECK(image->dry_run || fd >= 0);
    for (size_t i = name->file + 1; i < outage->after; i++) {
        const struct entry *entry = recording->changes[i].entry;
        if (recording->changes[i].file != name->file) continue;
        if (entry->kind != ENTRY_WRITE && entry->kind != ENTRY_RESIZE) continue;
        if (!survives(recording, outage, i)) continue;
        bool torn = outage->survivors == SOME_SURVIVE && !is_safe(recording, outage, i);
        image->hash = test_mix(image->hash + i + (torn ? outage->seed : 0));
        if (image->dry_run) continue;
        if (entry->kind == ENTRY_RESIZE) CHECK(ftruncate(fd, (off_t)entry->offset) == 0);
        if (entry->kind == ENTRY_WRITE) replay_write(image, fd, i, torn);
    }
    CHECK(image->dry_run || close(fd) == 0);
}

uint64_t outage_rebuild(const struct recording *recording, const struct outage *outage,
                        bool dry_run) {
    struct image image = {.recording = recording, .outage = outage, .dry_run = dry_run};
    image.names = test_alloc(outage->after * sizeof *image.names);
    replay_names(&image);
    for (size_t i = 0; i < image.count; i++) {
        struct name *name = &image.names[i];
        if (!is_reachable(&image, name)) name->path = NULL;
        if (!name->path) continue;
        if (dry_run && is_temporary(name->path)) continue;
        image.hash = test_hash(image.hash, name->path, strlen(name->path));
        if (recording->changes[name->file].entry->kind != ENTRY_MKDIR)
            replay_file(&image, name);
        else if (!dry_run)
            CHECK(mkdir(name->path, 0777) == 0);
    }
    free(image.names);
    return image.hash;
}
