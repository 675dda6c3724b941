#include "output.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "array.h"
#include "source.h"
#include "text.h"
#include "writer.h"

#define EXTENSION ".safetensors"
/* The Hugging Face Hub's limit for one file. */
#define USUAL_MAX_FILE_BYTES UINT64_C(50000000000)

/* ---- Planning -------------------------------------------------------------------------------- */

static bool is_set(const struct output *output) {
    return output->summary.files > 1 || output->index_named;
}

/* The length of a file's name without its extension. */
static int stem_length(const char *name) {
    return (int)(strlen(name) - (text_ends_with(name, EXTENSION) ? strlen(EXTENSION) : 0));
}

static cairn_status choose_paths(struct output *output, cairn_error *error) {
    const char *given = output->request->path;
    if (path_is_url(given)) {
        return failure(error, CAIRN_INVALID,
                       "an export is written to a file system, not to a URL; export it and then "
                       "upload it, or use `cairn archive` to put versions in a bucket");
    }
    char *path = path_is_folder(given) ? path_join(given, SAFETENSORS_USUAL_NAME) : strdup(given);
    if (path == NULL) return memory_failure(error);
    output->index_named = text_ends_with(path, EXTENSION SAFETENSORS_INDEX_SUFFIX);
    if (output->index_named) path[strlen(path) - strlen(SAFETENSORS_INDEX_SUFFIX)] = '\0';
    output->path = path;
    output->index_path = text_format("%s" SAFETENSORS_INDEX_SUFFIX, path);
    return output->index_path != NULL ? CAIRN_OK : memory_failure(error);
}

static cairn_status divide(struct output *output, struct selection *selection, cairn_error *error) {
    struct safetensors_summary *summary = &output->summary;
    uint64_t limit = output->request->max_file_bytes;
    if (limit == 0) limit = USUAL_MAX_FILE_BYTES;
    uint64_t file_bytes = 0;
    for (size_t i = 0; i < selection->count; i++) {
        struct selected *tensor = &selection->items[i];
        file_bytes += tensor->bytes;
        if (i == 0 || file_bytes > limit) {
            struct output_file *grown = array_grow(output->files, summary->files, sizeof *grown);
            if (grown == NULL) return memory_failure(error);
            output->files = grown;
            grown[summary->files++] = (struct output_file){.tensors = tensor, .fd = -1};
            file_bytes = tensor->bytes;
        }
        output->files[summary->files - 1].count++;
        summary->tensors++;
        summary->bytes += tensor->bytes;
    }
    return CAIRN_OK;
}

/* The widest elements come first, so that every tensor is aligned. */
static int by_alignment(const void *left, const void *right) {
    const struct selected *a = left;
    const struct selected *b = right;
    int order = (int)cairn_dtype_bits(b->dtype) - (int)cairn_dtype_bits(a->dtype);
    return order != 0 ? order : strverscmp(a->name, b->name);
}

cairn_status output_plan(const struct safetensors_export *request, struct selection *selection,
                         struct output *output, cairn_error *error) {
    *output = (struct output){.request = request};
    cairn_status status = choose_paths(output, error);
    if (status == CAIRN_OK) status = divide(output, selection, error);
    char mark[sizeof "-0123456789abcdef"] = "";
    if (request->follows) snprintf(mark, sizeof mark, "-%s", request->listing->version->id);
    for (size_t i = 0; i < output->summary.files && status == CAIRN_OK; i++) {
        struct output_file *file = &output->files[i];
        const char *name = path_name(output->path);
        qsort(file->tensors, file->count, sizeof *file->tensors, by_alignment);
        file->name = is_set(output)
                         ? text_format("%.*s%s-%05zu-of-%05zu" EXTENSION, stem_length(name), name,
                                       mark, i + 1, output->summary.files)
                         : strdup(name);
        if (file->name == NULL) status = memory_failure(error);
    }
    return status;
}

int output_checksum(const struct output *output) {
    const uint64_t multiplier = 1000003;
    uint64_t sum = 0;
    for (size_t i = 0; i < output->summary.files; i++) {
        const struct output_file *file = &output->files[i];
        for (const struct selected *at = file->tensors; at < file->tensors + file->count; at++) {
            sum = (sum * multiplier + i) % INT_MAX;
            sum = (sum * multiplier + at->dtype) % INT_MAX;
            for (const char *letter = at->saved->name; *letter != '\0'; letter++) {
                sum = (sum * multiplier + (unsigned char)*letter) % INT_MAX;
            }
        }
    }
    return (int)sum;
}

/* ---- Creating -------------------------------------------------------------------------------- */

static cairn_status naming_file(const struct output *output, const char *name, cairn_status status,
                                cairn_error *error) {
    if (status == CAIRN_OK) return status;
    failure_prefix(error, "cannot write %.*s%s: ", path_folder_length(output->path), output->path,
                   name);
    return status;
}

static cairn_status create_file(struct output *output, struct output_file *file,
                                const json_t *metadata, cairn_error *error) {
    cairn_status status = draft_create(output->draft, file->name, &file->fd, error);
    if (status != CAIRN_OK) return status;
    status = write_header(file->fd, file->tensors, file->count, metadata, &file->data_start, error);
    return naming_file(output, file->name, status, error);
}

/* A config that is there already is left alone, so that one rename still replaces the model. */
static cairn_status create_config(struct output *output, const char *config, cairn_error *error) {
    char *earlier = NULL;
    cairn_error unreadable;
    (void)source_read_config(output->path, &earlier, &unreadable);
    bool unchanged = earlier != NULL && strcmp(earlier, config) == 0;
    free(earlier);
    if (unchanged) return CAIRN_OK;
    int fd = -1;
    cairn_status status = draft_create(output->draft, SAFETENSORS_CONFIG, &fd, error);
    if (status != CAIRN_OK) return status;
    return naming_file(output, SAFETENSORS_CONFIG, write_text(fd, config, error), error);
}

static bool is_name_in_set(const char *single, const char *name) {
    int length = stem_length(single);
    if (strncmp(name, single, (size_t)length) != 0) return false;
    int end = 0;
    sscanf(name + length, "-%*[0-9]-of-%*[0-9]" EXTENSION "%n", &end);
    if (end == 0) sscanf(name + length, "-%*[0-9a-f]-%*[0-9]-of-%*[0-9]" EXTENSION "%n", &end);
    return end > 0 && name[length + end] == '\0';
}

/* Loaders prefer a single file to an index, and some read every file in the folder, so a set must
 * take the place of all that was exported under its name before. */
static cairn_status retire_earlier_export(struct output *output, cairn_error *error) {
    const char *single = path_name(output->path);
    struct safetensors_index earlier;
    cairn_error unreadable;
    (void)source_read_index(output->index_path, &earlier, &unreadable);
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < earlier.count && status == CAIRN_OK; i++) {
        const char *file = earlier.entries[i].file;
        if (is_name_in_set(single, file)) status = draft_retire(output->draft, file, error);
    }
    safetensors_index_free(&earlier);
    if (status != CAIRN_OK || output->index_named) return status;
    return draft_retire(output->draft, is_set(output) ? single : path_name(output->index_path),
                        error);
}

static cairn_status map_tensors(const struct output_file *file, json_t *weight_map,
                                cairn_error *error) {
    json_t *name = json_string(file->name);
    if (name == NULL) return failure(error, CAIRN_INVALID, "an index needs file names in UTF-8");
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < file->count && status == CAIRN_OK; i++) {
        if (json_object_set(weight_map, file->tensors[i].name, name) != 0) {
            status = memory_failure(error);
        }
    }
    json_decref(name);
    return status;
}

static cairn_status create_index(struct output *output, cairn_error *error) {
    const char *name = path_name(output->index_path);
    int fd = -1;
    cairn_status status = retire_earlier_export(output, error);
    if (status == CAIRN_OK) status = draft_create(output->draft, name, &fd, error);
    if (status != CAIRN_OK) return status;
    json_t *weight_map = json_object();
    if (weight_map == NULL) return memory_failure(error);
    for (size_t i = 0; i < output->summary.files && status == CAIRN_OK; i++) {
        status = map_tensors(&output->files[i], weight_map, error);
    }
    if (status == CAIRN_OK) status = write_index(fd, weight_map, output->summary.bytes, error);
    json_decref(weight_map);
    return naming_file(output, name, status, error);
}

cairn_status output_create(struct output *output, const json_t *metadata, const char *config,
                           bool shared, cairn_error *error) {
    const char *given = output->request->path;
    output->made_folder = text_ends_with(given, "/") && mkdir(given, 0777) == 0;
    cairn_status status = draft_open(output->path, &output->draft, error);
    if (status == CAIRN_OK && shared) draft_share(output->draft);
    /* Beside a file of another name, a config.json would be some other model's. */
    bool is_model_folder = strcmp(path_name(output->path), SAFETENSORS_USUAL_NAME) == 0;
    if (status == CAIRN_OK && config != NULL && is_model_folder) {
        status = create_config(output, config, error);
    }
    for (size_t i = 0; i < output->summary.files && status == CAIRN_OK; i++) {
        status = create_file(output, &output->files[i], metadata, error);
    }
    if (status != CAIRN_OK) return status;
    if (is_set(output)) return create_index(output, error);
    bool follows_a_set = output->request->follows && access(output->index_path, F_OK) == 0;
    return follows_a_set ? retire_earlier_export(output, error) : CAIRN_OK;
}

/* ---- Ending ---------------------------------------------------------------------------------- */

cairn_status output_publish(struct output *output, char **written, cairn_error *error) {
    *written = strdup(is_set(output) ? output->index_path : output->path);
    cairn_status status =
        *written != NULL ? draft_publish(output->draft, error) : memory_failure(error);
    /* An export is one file or a set. If the other kind exists under this name, it is not removed:
     * the user did not name it as the output, and it may be the imported model. */
    const char *other = is_set(output) ? output->path : output->index_path;
    if (status == CAIRN_OK && access(other, F_OK) == 0) {
        warning(output->request->warn,
                "%s is not part of this export, and loaders may read it instead", other);
    }
    return status;
}

void output_free(struct output *output) {
    for (size_t i = 0; i < output->summary.files; i++) {
        /* A draft closes the files that it created. */
        if (output->draft == NULL && output->files[i].fd >= 0) close(output->files[i].fd);
        free(output->files[i].name);
    }
    draft_close(output->draft);
    /* rmdir() succeeds only if the folder is empty, so only if nothing was published. */
    if (output->made_folder) rmdir(output->request->path);
    free(output->files);
    free(output->path);
    free(output->index_path);
}
