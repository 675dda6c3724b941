/* A file check reads every byte of a sealed file and compares it with its checksum, to verify a
 * store or to accept a copy. */
#ifndef CAIRN_FORMAT_FILE_CHECK_H
#define CAIRN_FORMAT_FILE_CHECK_H

#include "format/sealed_reader.h"

struct file_check {
    unsigned threads;
    void *context;
    /* Optional. Called for each damaged tensor, or once with a NULL tensor for other damage. */
    void (*found)(void *context, const char *tensor, const cairn_error *damage);
    /* Optional. May overwrite a damaged chunk, which is then checked again. */
    void (*mend)(void *context, struct extent chunk);
};

/* These give CAIRN_DAMAGED with the first damage found. */
cairn_status file_check(const struct volume *volume, struct file_label label,
                        const struct file_check *check, cairn_error *error);
cairn_status file_check_draft(struct volume_file *draft, struct file_label label,
                              const struct file_check *check, cairn_error *error);

#endif
