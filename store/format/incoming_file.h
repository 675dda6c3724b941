/* A copy of a sealed file, arriving in pieces. It gets its name only if every byte is sound. */
#ifndef CAIRN_FORMAT_INCOMING_FILE_H
#define CAIRN_FORMAT_INCOMING_FILE_H

#include "format/seal.h"

struct incoming_file {
    const char *directory;
    struct file_label label;
    int fd; /* -1 when there is none under way. */
    uint64_t size;
};

cairn_status incoming_file_begin(struct incoming_file *incoming, const char *directory,
                                 struct file_label label, cairn_error *error);
cairn_status incoming_file_append(struct incoming_file *incoming, const void *data, size_t size,
                                  cairn_error *error);
/* Check, sync and rename it. CAIRN_DAMAGED if what arrived is no sound file with that label. */
cairn_status incoming_file_finish(struct incoming_file *incoming, unsigned threads,
                                  cairn_error *error);
/* Remove one that is under way. */
void incoming_file_abandon(struct incoming_file *incoming);

#endif
