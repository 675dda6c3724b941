/* The files and drafts of a directory: its part of volume_type.h.
 *
 * A draft is a file named NAME.RANDOM.tmp, which is published by renaming it. */
#ifndef CAIRN_VOLUME_DIRECTORY_FILE_H
#define CAIRN_VOLUME_DIRECTORY_FILE_H

#include "volume/volume_type.h"

cairn_status directory_open_file(const struct volume *volume, const char *name,
                                 struct volume_file **file, cairn_error *error);
void directory_close_file(struct volume_file *file);
cairn_status directory_file_size(const struct volume_file *file, uint64_t *size,
                                 cairn_error *error);
cairn_status directory_read(const struct volume_file *file, uint64_t offset, void *data,
                            size_t size, cairn_error *error);
void directory_hint(const struct volume_file *file, enum volume_hint hint, uint64_t offset,
                    uint64_t size);
cairn_status directory_read_direct(const struct volume_file *file, uint64_t offset, void *data,
                                   size_t size, cairn_error *error);
bool directory_is_cached(const struct volume_file *file, uint64_t offset);

cairn_status directory_begin_draft(struct volume *volume, const char *name,
                                   struct volume_file **draft, cairn_error *error);
cairn_status directory_write(struct volume_file *draft, uint64_t offset, const void *data,
                             size_t size, cairn_error *error);
cairn_status directory_flush(struct volume_file *draft, cairn_error *error);
cairn_status directory_publish(struct volume_file *draft, enum publish_mode mode,
                               cairn_error *error);

/* If `name` is a draft's, the length of the name that the draft was to get. Otherwise 0. */
size_t directory_draft_stem(const char *name);

#endif
