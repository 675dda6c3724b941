/* A source is a model to import, with its files open and checked: one safetensors file, or all
 * those that an index names. */
#ifndef CAIRN_SAFETENSORS_SOURCE_H
#define CAIRN_SAFETENSORS_SOURCE_H

#include "format.h"
#include "safetensors.h"

struct source_file {
    int fd;
    uint64_t data_start;
    uint64_t data_size;
    struct safetensors_header header;
};

struct source {
    struct source_file *files;
    size_t count;
    json_t *metadata; /* Of all the files, or NULL. */
};

/* Open a model. Close `source` also after a failure. `warn` may be NULL. */
cairn_status source_open(const char *path, safetensors_warn warn, struct source *source,
                         cairn_error *error);
void source_close(struct source *source);

/* Free the headers and the metadata, and leave the files open. */
void source_drop_headers(struct source *source);

cairn_status source_read_index(const char *path, struct safetensors_index *index,
                               cairn_error *error);

/* The config.json of a model that is a folder or has the usual name; otherwise, or if there is
 * none, NULL. Free `text` whatever the status. */
cairn_status source_read_config(const char *model, char **text, cairn_error *error);

/* Find where the data of a safetensors file begins. False if that cannot be read. */
bool source_data_start(int fd, uint64_t *data_start);

#endif
