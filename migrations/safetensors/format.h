/* The safetensors format, as pure functions of bytes that are not trusted.
 *
 * A file is a little-endian u64, a JSON header of that length, and data that the tensors tile.
 * A set is several files and a JSON index, whose "weight_map" gives each tensor's file.
 */
#ifndef CAIRN_SAFETENSORS_FORMAT_H
#define CAIRN_SAFETENSORS_FORMAT_H

#include <jansson.h>

#include "cairn.h"

/* The header's key for its metadata, and the name of the value that keeps it in a store. */
#define SAFETENSORS_METADATA "__metadata__"
/* The file beside a model that describes it, and the name of the value that keeps it. */
#define SAFETENSORS_CONFIG "config.json"
#define SAFETENSORS_INDEX_SUFFIX ".index.json"
#define SAFETENSORS_USUAL_NAME "model.safetensors"

enum {
    SAFETENSORS_LENGTH_BYTES = 8,
    SAFETENSORS_MAX_HEADER = 100000000, /* The format's own limit. Indexes get the same. */
    SAFETENSORS_MAX_METADATA = 16 << 20,
    SAFETENSORS_MAX_METADATA_KEYS = 1 << 16
};

struct safetensors_tensor {
    char *name;
    uint64_t *shape;
    uint64_t begin; /* Bytes from the start of the data. */
    uint64_t end;
    cairn_dtype dtype;
    int ndim;
};

struct safetensors_header {
    struct safetensors_tensor *tensors; /* In the order of their data. */
    size_t count;
    json_t *metadata; /* An object of strings, or NULL. */
};

/* Parse a header's JSON, and check that its tensors tile `data_size` bytes.
 * A failure leaves nothing to free. */
cairn_status safetensors_parse_header(const void *json, size_t size, uint64_t data_size,
                                      struct safetensors_header *header, cairn_error *error);
void safetensors_header_free(struct safetensors_header *header);

/* Parse the JSON of the metadata alone. */
cairn_status safetensors_parse_metadata(const void *json, size_t size, json_t **metadata,
                                        cairn_error *error);

struct safetensors_entry {
    char *file; /* A plain file name: never a path. */
    char *name;
};

struct safetensors_index {
    struct safetensors_entry *entries; /* At least one; sorted by file and then by name. */
    size_t count;
};

/* A failure leaves nothing to free. */
cairn_status safetensors_parse_index(const void *json, size_t size, struct safetensors_index *index,
                                     cairn_error *error);
void safetensors_index_free(struct safetensors_index *index);

#endif
