/* Writes the JSON parts of an export: the header of each file, and the index. A failure's message
 * gives only the reason, and the caller adds the file's name. */
#ifndef CAIRN_SAFETENSORS_WRITER_H
#define CAIRN_SAFETENSORS_WRITER_H

#include "format.h"
#include "selection.h"

/* Begin the empty file `fd` with a header for these tensors, in this order, and reserve the space
 * for their data. */
cairn_status write_header(int fd, const struct selected *tensors, size_t count,
                          const json_t *metadata, uint64_t *data_start, cairn_error *error);

cairn_status write_text(int fd, const char *text, cairn_error *error);

/* `weight_map` maps the names of tensors to those of files. */
cairn_status write_index(int fd, json_t *weight_map, uint64_t bytes, cairn_error *error);

#endif
