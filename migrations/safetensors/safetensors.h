/* Moving tensors between safetensors files and a store. Data streams through CAIRN_FILE shards,
 * so memory does not grow with the size of a model. Both calls are collective.
 *
 * The Python package mirrors the structs of an export, in _export.py. */
#ifndef CAIRN_SAFETENSORS_H
#define CAIRN_SAFETENSORS_H

#include "cairn.h"

/* Receives, on rank 0, what the user should know of a call that succeeds all the same. */
typedef void (*safetensors_warn)(const char *message);

/* What was moved, as rank 0 saw it. */
struct safetensors_summary {
    size_t tensors;
    size_t files;
    uint64_t bytes;
};

/* Chooses tensors by their names in the safetensors files. A pattern has the shell's wildcards,
 * and matches a whole name or its leading parts: "h.*.attn" matches "h.0.attn.bias". */
struct safetensors_filter {
    cairn_names only; /* If there are any, a name must match one. */
    cairn_names skip;
};

struct safetensors_import {
    const char *path;   /* A file, the index of a set, or a folder that holds a model. */
    const char *prefix; /* Goes before every name, with a dot. May be NULL. */
    struct safetensors_filter filter;
    uint64_t iteration;
    const cairn_save_options *save;
    safetensors_warn warn;
};

/* Save a new version. Every rank reads the headers, and its share of the data. */
cairn_status safetensors_import(cairn_store *store, const struct safetensors_import *request,
                                struct safetensors_summary *summary, cairn_error *error);

/* Hold a version and list it, so that a job cannot prune it while it is exported. Releasing ends
 * the hold and frees the listing, which may be NULL. */
cairn_status safetensors_hold(cairn_store *store, const char *selector, cairn_listing **listing,
                              cairn_error *error);
void safetensors_release(cairn_store *store, cairn_listing *listing);

struct safetensors_export {
    const cairn_listing *listing; /* Of the version to write. */
    const char *path;             /* A file, the index of a set, or a folder. */
    const char *under;            /* A prefix to select and strip, or NULL. */
    struct safetensors_filter filter;
    cairn_dtype cast; /* What floats of 16 bits or more become, or 0. */
    bool canonical;
    uint64_t max_file_bytes; /* Of tensor data; 0 for 50 GB. A tensor is never cut. */
    safetensors_warn warn;
    /* The least of all ranks' numbers; collective. With it, ranks that see rank 0's folder divide
     * the files of a set among them. If it is NULL, rank 0 writes them all. */
    int (*least)(int number);
    /* It is one of a series to the same path. It reads from the store only what differs from the
     * earlier export, and replaces all of that. The files of a set get the version's id in their
     * names, so that a reader with an older index cannot open them. */
    bool follows;
};

/* Write one file or a set, which appears whole or not at all, in rank 0's folder. There, `written`
 * receives the path of the file or of the index, for free(). */
cairn_status safetensors_export(cairn_store *store, const struct safetensors_export *request,
                                struct safetensors_summary *summary, char **written,
                                cairn_error *error);

/* The float type that an export can cast to and people call `name` ("bf16", "float32"), or 0. */
cairn_dtype safetensors_float_named(const char *name);

#endif
