/* Moving tensors between safetensors files and a store. Data streams through CAIRN_FILE shards,
 * so memory does not grow with the size of a model. Both calls are collective. */
#ifndef CAIRN_SAFETENSORS_H
#define CAIRN_SAFETENSORS_H

#include "cairn.h"

/* Receives, on rank 0, what the user should know of a call that succeeds all the same. */
typedef void (*safetensors_warn)(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* What was moved, as rank 0 saw it. */
struct safetensors_summary {
    size_t tensors;
    size_t files;
    uint64_t bytes;
};

struct safetensors_import {
    const char *path; /* A file, the index of a set, or a folder that holds a model. */
    uint64_t iteration;
    const cairn_save_options *save;
    safetensors_warn warn;
};

/* Save a new version. Every rank reads the headers, and its share of the data. */
cairn_status safetensors_import(cairn_store *store, const struct safetensors_import *request,
                                struct safetensors_summary *summary, cairn_error *error);

struct safetensors_export {
    const cairn_listing *listing; /* Of the version to write. */
    const char *path;             /* A file, the index of a set, or a folder. */
    const char *under;            /* A prefix to select and strip, or NULL. */
    bool canonical;
    uint64_t max_file_bytes; /* Of tensor data. A tensor is never cut. */
    safetensors_warn warn;
};

/* Rank 0 writes one file or a set, which appears whole or not at all. There, `written` receives
 * the path of the file or of the index, for free(). */
cairn_status safetensors_export(cairn_store *store, const struct safetensors_export *request,
                                struct safetensors_summary *summary, char **written,
                                cairn_error *error);

#endif
