/* A copy of a sealed file, arriving in pieces. It gets its name only if every byte is sound. */
#ifndef CAIRN_FORMAT_INCOMING_FILE_H
#define CAIRN_FORMAT_INCOMING_FILE_H

#include "format/seal.h"

struct arrival {
    const char *directory;
    struct label label;
    int fd; /* -1 when there is none under way. */
    uint64_t size;
};

cairn_status arrival_begin(struct arrival *arrival, const char *directory, struct label label,
                           cairn_error *error);
cairn_status arrival_append(struct arrival *arrival, const void *data, size_t size,
                            cairn_error *error);
/* Check, sync and rename it. CAIRN_DAMAGED if what arrived is no sound file with that label. */
cairn_status arrival_finish(struct arrival *arrival, unsigned threads, cairn_error *error);
/* Remove one that is under way. */
void arrival_abandon(struct arrival *arrival);

#endif
