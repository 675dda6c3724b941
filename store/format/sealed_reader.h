/* Sealed files: LMDB databases that are written once and never changed. */
#ifndef CAIRN_FORMAT_SEALED_READER_H
#define CAIRN_FORMAT_SEALED_READER_H

#include "format/seal.h"
#include "volume/directory.h"

/* The first byte of a key. */
enum record_kind { RECORD_CHUNK = 'c', RECORD_DOCUMENT = 'd', RECORD_METADATA = 'f' };

struct key {
    size_t size;
    uint8_t bytes[511];
};

struct sealed_writer;

/* Begin the file under its temporary name. It will get at most this many bytes and records. */
cairn_status sealed_create(const char *directory, struct file_label label, uint64_t bytes,
                           uint64_t records, struct sealed_writer **writer, cairn_error *error);
/* All puts and the finish must come from one thread. */
cairn_status sealed_put(struct sealed_writer *writer, const struct key *key, const void *data,
                        size_t size, cairn_error *error);
/* Seal and sync a file of one or more records, which is then ready for file_install(). */
cairn_status sealed_finish(struct sealed_writer *writer, uint64_t *size, cairn_error *error);
/* Removes the file unless it was finished. NULL is allowed. */
void sealed_writer_free(struct sealed_writer *writer);

struct record {
    const uint8_t *key;
    const uint8_t *data; /* NULL for a chunk, which stays in the file. */
    uint64_t offset;
    uint32_t size;
    uint32_t key_size;
};

/* An open file. LMDB is used only to read its tree into `records`; chunks are then read with
 * pread(), which gives an error where a mapping would give SIGBUS. */
struct sealed_file {
    struct arena arena;
    const char *path;
    int fd; /* -1 after sealed_close_descriptor(). */
    struct seal seal;
    struct record *records; /* Sorted by key. */
    size_t count;
};

/* Check the seal and the tree. The label must be `expected`, where that has ids other than 0.
 * The file is to be closed whatever the status. */
cairn_status sealed_open(struct sealed_file *file, const char *path, struct file_label expected,
                         cairn_error *error);
/* For a reader of a few chunks, who would otherwise pay for megabytes beyond them. */
void sealed_stop_readahead(const struct sealed_file *file);
/* To stay within the limit on descriptors. Each read then opens the file anew. */
void sealed_close_descriptor(struct sealed_file *file);
void sealed_close(struct sealed_file *file);

const struct record *sealed_find(const struct sealed_file *file, const struct key *key);
/* Also gives the hash of the bytes, unless `hash` is NULL. */
cairn_status sealed_read(const struct sealed_file *file, const struct record *record, void *data,
                         struct hash *hash, cairn_error *error);
/* Let the page cache give up a chunk that is not likely to be read again. Only a hint. */
void sealed_evict(const struct sealed_file *file, const struct record *record);

/* A document is a sealed file of one record: a catalog, a layout or a table. */

/* Leaves it under its temporary name. */
cairn_status document_stage(const char *directory, struct file_label label,
                            const struct buffer *bytes, cairn_error *error);
cairn_status document_write(const char *directory, struct file_label label,
                            const struct buffer *bytes, cairn_error *error);
/* Replaces `bytes`, and completes `label`. CAIRN_NOT_FOUND if there is no such file. */
cairn_status document_read(const char *directory, struct file_label *label, struct buffer *bytes,
                           cairn_error *error);

#endif
