/* An output is the files of an export: their names, which tensors each holds, and their headers and
 * index. Any rank may plan them. Rank 0 creates and publishes them. */
#ifndef CAIRN_SAFETENSORS_OUTPUT_H
#define CAIRN_SAFETENSORS_OUTPUT_H

#include "draft.h"
#include "format.h"
#include "selection.h"

struct output_file {
    char *name;
    struct selected *tensors; /* A part of the selection, in the order of the data. */
    size_t count;
    int fd;              /* Once created or opened; otherwise -1. */
    uint64_t data_start; /* Set along with `fd`. */
};

/* A set for "model.safetensors" is "model-00001-of-00002.safetensors" and so on, and
 * "model.safetensors.index.json". In an export that follows, "-ID" comes after "model". */
struct output {
    const struct safetensors_export *request;
    char *path; /* Of the single file, also where a set takes its place. */
    char *index_path;
    bool index_named; /* The user named the index, and so asked for a set. */
    struct output_file *files;
    struct safetensors_summary summary;
    struct draft *draft; /* On rank 0. */
    bool made_folder;
};

/* Divide the selection among files, and reorder it within each. Free `output` whatever the
 * status. */
cairn_status output_plan(const struct safetensors_export *request, struct selection *selection,
                         struct output *output, cairn_error *error);

/* A number, not negative, that depends on where each saved tensor goes and as what dtype. */
int output_checksum(const struct output *output);

/* Create the files as a draft, with their headers, the index and, unless it is NULL, the text
 * `config`. A `shared` draft's files can be opened by other processes. */
cairn_status output_create(struct output *output, const json_t *metadata, const char *config,
                           bool shared, cairn_error *error);

/* Publish the files, after their data is written. `written` receives the path of the file or the
 * index, which the caller frees. */
cairn_status output_publish(struct output *output, char **written, cairn_error *error);

/* Discards what was not published. */
void output_free(struct output *output);

#endif
