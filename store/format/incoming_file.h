/* An incoming file is a copy of a sealed file that arrives in blocks. It is published only if every
 * byte of it is sound. */
#ifndef CAIRN_FORMAT_INCOMING_FILE_H
#define CAIRN_FORMAT_INCOMING_FILE_H

#include "format/seal.h"

/* Zero means that none is arriving. */
struct incoming_file {
    struct volume *volume;
    struct file_label label;
    uint64_t epoch;
    struct volume_file *draft;
    uint64_t size;
    uint64_t last_nonzero; /* The size that it had after its last byte that is not zero. */
};

/* Open the file that is to be copied to the volume at the address `to`. If that cannot read its
 * drafts back, the source is checked here, in place of the copy. A sender that then fails to
 * read it must send zeros to its end, which no sealed file has. */
cairn_status incoming_file_open_source(const struct volume *from, const char *to,
                                       struct file_label label, struct volume_file **source,
                                       cairn_error *error);

cairn_status incoming_file_begin(struct incoming_file *incoming, struct volume *volume,
                                 struct file_label label, uint64_t epoch, uint64_t size,
                                 cairn_error *error);
cairn_status incoming_file_append(struct incoming_file *incoming, const void *data, size_t size,
                                  cairn_error *error);

/* Check, flush and publish the copy, or else remove it. It replaces those of earlier epochs.
 * CAIRN_DAMAGED if what arrived is not a sound file with that label. */
cairn_status incoming_file_finish(struct incoming_file *incoming, unsigned threads,
                                  cairn_error *error);

/* Make a whole copy from one volume to another, in the steps above. Calls `advance`, unless it is
 * NULL, after each block; if that returns false, the copy is abandoned with CAIRN_ABORTED.
 * CAIRN_DAMAGED or CAIRN_NOT_FOUND blames the source. */
struct file_copy {
    const struct volume *from;
    struct volume *to;
    struct file_label label;
    uint64_t epoch;
    bool (*advance)(void *context, size_t bytes);
    void *context;
};
cairn_status file_copy(const struct file_copy *copy, cairn_error *error);

/* Remove the copy that is arriving, if there is one. */
void incoming_file_abandon(struct incoming_file *incoming);

/* volume_read() for the next block of a file that is being copied. Leaves nothing in the page
 * cache. */
cairn_status read_for_copy(const struct volume_file *source, uint64_t offset, void *data,
                           size_t size, cairn_error *error);

#endif
