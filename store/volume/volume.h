/* Where a store's files live. Nothing outside this folder handles a path or a file descriptor.
 *
 *   volume   A set of named files, in a directory or a bucket.
 *   address  How a user names a volume, by a path or an s3:// URL.
 *   name     How the engine names a file in a volume: "NAME" or "FOLDER/NAME".
 *   draft    A file that is being written. No reader sees it until it is published, whole, under
 *            its name. A published file is never changed, only replaced or removed.
 *
 * Every function is local to its rank. Threads may share a volume, and may read one file at once.
 * A new kind of volume implements volume_type.h and must pass tests/volume. */
#ifndef CAIRN_VOLUME_VOLUME_H
#define CAIRN_VOLUME_VOLUME_H

#include <limits.h>

#include "base/arena.h"
#include "base/bytes.h"

/* Leaves room within PATH_MAX for the name of any file. */
enum { MAX_ADDRESS = PATH_MAX - 128 };

struct volume;
struct volume_file;
struct volume_lock;

/* ---- The volume ------------------------------------------------------------------------------ */

/* Check an address and remember it. Touches no storage, so the volume need not exist.
 * CAIRN_INVALID if it is no address of a volume. */
cairn_status volume_open(const char *address, struct volume **volume, cairn_error *error);
/* Its files must have been closed. NULL is allowed. */
void volume_close(struct volume *volume);

/* The address, in a form that does not depend on the working directory. */
const char *volume_address(const struct volume *volume);

/* How kinds of volume differ. The address decides, so a rank can ask about one that it cannot see.
 */
struct volume_traits {
    bool is_remote;    /* All hosts see it alike, and each call costs a round trip. */
    bool has_locks;    /* Otherwise volume_try_lock() keeps nobody out. */
    bool reads_drafts; /* Otherwise a draft's bytes and size cannot be read back. */
};
struct volume_traits volume_traits(const char *address);

/* For messages: where the file `name` is in the volume at `address`. */
struct file_address {
    char text[PATH_MAX];
};
struct file_address volume_file_address(const char *address, const char *name);

/* Give a number that is equal for two addresses of one volume on this host, or 0 if the volume
 * does not exist. One that needs no making always exists. CAIRN_NOT_A_STORE if something else is at
 * the address. */
cairn_status volume_identify(const struct volume *volume, uint64_t *identity, cairn_error *error);

/* Make the volume exist, if it does not. With `durably`, it then also survives a power loss,
 * whoever made it. */
cairn_status volume_create(struct volume *volume, bool durably, cairn_error *error);

/* If the volume has never had a catalog, remove what volume_create() and volume_try_lock() made. */
void volume_undo_create(struct volume *volume);

/* ---- Names ----------------------------------------------------------------------------------- */

struct volume_entry {
    const char *name;
    const char *draft_of; /* For a draft, the name that it was to get. Otherwise NULL. */
    uint64_t size;        /* 0 if the listing does not tell, and volume_size() must be asked. */
};

/* Zero is empty. */
struct volume_listing {
    struct arena arena;
    struct buffer entries; /* Of struct volume_entry, in no order. */
    bool had_writer;       /* A lock or a reserve shows that Cairn has written here. */
};

/* List the files and drafts whose names begin with `prefix`, without descending into folders
 * below the one that it names. A volume or folder that does not exist is empty. Whatever exists
 * during the whole call is listed. Free the listing whatever the status. */
cairn_status volume_list(const struct volume *volume, const char *prefix,
                         struct volume_listing *listing, cairn_error *error);
void volume_listing_free(struct volume_listing *listing);

struct volume_facts {
    uint64_t size;
    /* Equal, on all hosts, for hard links to one file. 0 for a file that has only this name. */
    uint64_t link;
};

/* These give CAIRN_NOT_FOUND if there is no such file. */
cairn_status volume_examine(const struct volume *volume, const char *name,
                            struct volume_facts *facts, cairn_error *error);
cairn_status volume_size(const struct volume *volume, const char *name, uint64_t *size,
                         cairn_error *error);

/* Remove a file, an empty folder, or a draft that a listing showed, if possible. One that stays
 * only wastes space until the next attempt, so there is no status. A power loss may undo the
 * removal. */
void volume_remove(struct volume *volume, const char *name);

/* Make the names published so far in one folder ("" or "FOLDER/") survive a power loss. A folder's
 * own name is in "". After a failure nothing may be assumed, even if a later call succeeds. */
cairn_status volume_sync(struct volume *volume, const char *folder, cairn_error *error);

/* ---- Reading --------------------------------------------------------------------------------- */

/* CAIRN_NOT_FOUND if there is no such file, and CAIRN_DAMAGED if the medium cannot give it. */
cairn_status volume_open_file(const struct volume *volume, const char *name,
                              struct volume_file **file, cairn_error *error);
/* Close a file. A draft that was not published is removed. NULL is allowed. */
void volume_close_file(struct volume_file *file);

/* For messages. */
const char *volume_file_name(const struct volume_file *file);
cairn_status volume_file_size(const struct volume_file *file, uint64_t *size, cairn_error *error);

/* Read exactly `size` bytes of a file or a draft. CAIRN_DAMAGED if it ends before that, or if the
 * medium cannot give them. May give CAIRN_NOT_FOUND if another host has removed the file. */
cairn_status volume_read(const struct volume_file *file, uint64_t offset, void *data, size_t size,
                         cairn_error *error);

/* Direct I/O goes past the page cache. It moves whole blocks: the offset, the size and the address
 * in memory are all multiples of this. */
enum { VOLUME_BLOCK = 4096 };

/* volume_read() for whole blocks that nobody on this host will read again soon. They are read with
 * direct I/O where the volume allows that. */
cairn_status volume_read_direct(const struct volume_file *file, uint64_t offset, void *data,
                                size_t size, cairn_error *error);

/* Whether the bytes around `offset` are in the page cache, or are being read ahead into memory, so
 * that reading them is only a copy. The answer is a guess, and affects only speed. */
bool volume_is_cached(const struct volume_file *file, uint64_t offset);

enum volume_hint {
    HINT_SEQUENTIAL, /* The whole file will be read, in order. */
    HINT_RANDOM,     /* Only a few ranges will be read. */
    HINT_WILL_READ,  /* The range will be read, after those that were hinted before it. */
    HINT_EVICT,      /* The range is unlikely to be read again. */
    HINT_WRITE_BACK, /* The range of a draft is complete, and can go to the medium now. */
    /* Before a draft's first write: it will have up to about `size` bytes, and writes of whole
     * blocks should use direct I/O. */
    HINT_LARGE_DRAFT
};

/* Affects only speed. A size of 0 means the whole file. */
void volume_hint(const struct volume_file *file, enum volume_hint hint, uint64_t offset,
                 uint64_t size);

/* ---- Writing --------------------------------------------------------------------------------- */

/* Begin an empty draft of the file `name`, in a volume that exists. Several writers may draft one
 * name at once. If a killed writer's draft takes space, it is listed until it is removed. */
cairn_status volume_begin_draft(struct volume *volume, const char *name, struct volume_file **draft,
                                cairn_error *error);

/* Write all the bytes. Threads may write separate ranges at once. Each byte of a draft is written
 * exactly once, in roughly ascending order but for the file's first pages. CAIRN_NO_SPACE if a disk
 * or quota is full. */
cairn_status volume_write(struct volume_file *draft, uint64_t offset, const void *data, size_t size,
                          cairn_error *error);

/* Make the draft's bytes survive a power loss. It may not be written to afterwards, and after a
 * failure it may only be closed. */
cairn_status volume_flush(struct volume_file *draft, cairn_error *error);

enum publish_mode { PUBLISH_REPLACE, PUBLISH_IF_ABSENT };

/* Give a flushed draft its name in one step, which volume_sync() makes durable.
 *
 * With PUBLISH_IF_ABSENT, CAIRN_CONFLICT if the name is taken: of several writers on any hosts,
 * at most one succeeds. No failure proves that the draft was not published, since a reply can be
 * lost, and a request that is then repeated finds its own file. */
cairn_status volume_publish(struct volume_file *draft, enum publish_mode mode, cairn_error *error);

/* ---- Space ----------------------------------------------------------------------------------- */

/* Bytes that can still be written, or UINT64_MAX if that is unknown. Quotas are not counted. */
uint64_t volume_free_space(const struct volume *volume);

/* Set aside `size` bytes, or as many of them as there are, so that a catalog can be written when
 * the volume is full. A size of 0 gives them back. */
void volume_reserve(struct volume *volume, uint64_t size);

/* ---- Locking --------------------------------------------------------------------------------- */

/* Try to take the writer's lock of a volume that exists, without waiting. `lock` is NULL if
 * someone else holds it. Either way `token` identifies the holder, or is 0 if the volume does not
 * tell. A lock ends with its process, and a forked child does not keep it.
 *
 * Holding a lock proves nothing. A volume without locks gives every caller one, and so does a file
 * system that refuses them or keeps them on one host. Hard-linked copies share theirs. */
cairn_status volume_try_lock(struct volume *volume, struct volume_lock **lock, uint64_t *token,
                             cairn_error *error);
/* NULL is allowed. */
void volume_unlock(struct volume *volume, struct volume_lock *lock);

#endif
