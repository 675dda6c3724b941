/* From a version into safetensors files. Rank 0 writes the headers and describes the space after
 * them as its state; one load then fills it, while the other ranks only serve their chunks. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "draft.h"
#include "safetensors.h"
#include "selection.h"
#include "source.h"
#include "text.h"
#include "writer.h"

#define EXTENSION ".safetensors"

/* The output's names. A set for "model.safetensors" is "model-00001-of-00002.safetensors" and so
 * on, and "model.safetensors.index.json". */
struct names {
    char *path;
    char *index_path;
    const char *file; /* These two are the last parts of those. */
    const char *index;
    int folder_length;
    int stem_length;
    bool set_asked; /* The user named the index. */
};

struct job {
    const struct safetensors_export *request;
    cairn_store *store;
    cairn_state *state;
    json_t *metadata;
    /* The rest is rank 0's alone. */
    struct names names;
    struct selection selection;
    struct draft *draft;
    struct safetensors_summary summary;
    bool is_set;
    bool made_folder;
};

static cairn_status choose_names(const char *given, struct names *names, cairn_error *error) {
    char *path = path_is_folder(given) ? path_join(given, SAFETENSORS_USUAL_NAME) : strdup(given);
    if (path == NULL) return memory_failure(error);
    names->set_asked = text_ends_with(path, EXTENSION SAFETENSORS_INDEX_SUFFIX);
    if (names->set_asked) path[strlen(path) - strlen(SAFETENSORS_INDEX_SUFFIX)] = '\0';
    names->path = path;
    names->index_path = text_format("%s" SAFETENSORS_INDEX_SUFFIX, path);
    if (names->index_path == NULL) return memory_failure(error);
    names->folder_length = path_folder_length(path);
    names->file = path + names->folder_length;
    names->index = names->index_path + names->folder_length;
    names->stem_length = (int)strlen(names->file);
    if (text_ends_with(names->file, EXTENSION)) names->stem_length -= (int)strlen(EXTENSION);
    return CAIRN_OK;
}

static bool is_name_in_set(const struct names *names, const char *name) {
    if (strncmp(name, names->file, (size_t)names->stem_length) != 0) return false;
    int end = 0;
    name += names->stem_length;
    sscanf(name, "-%*[0-9]-of-%*[0-9]" EXTENSION "%n", &end);
    return end > 0 && name[end] == '\0';
}

static cairn_status load(const struct job *job, cairn_state *state, cairn_error *error) {
    char selector[sizeof "@18446744073709551615"];
    snprintf(selector, sizeof selector, "@%" PRIu64, job->request->listing->version->version);
    const cairn_load_options options = {.size = sizeof options, .exact = true, .peek = true};
    return cairn_load(job->store, selector, state, &options, NULL, error);
}

static cairn_status take_metadata(struct job *job, const cairn_state *state, cairn_error *error) {
    cairn_value value = {.size = sizeof value};
    cairn_status status = cairn_state_get_value(state, SAFETENSORS_METADATA, &value, error);
    if (status != CAIRN_OK) return status;
    status = safetensors_parse_metadata(value.data, value.length, &job->metadata, error);
    if (status != CAIRN_INVALID) return status;
    job->request->warn("leaving out the value \"%s\": %s", value.name, error->message);
    return CAIRN_OK;
}

/* Collective. Sets the metadata on rank 0, if an import kept any. */
static cairn_status load_metadata(struct job *job, bool writes, cairn_error *error) {
    const cairn_listing *listing = job->request->listing;
    const cairn_tensor_info *saved = NULL;
    for (size_t i = 0; i < listing->count; i++) {
        if (selection_is_metadata(listing->items[i])) saved = listing->items[i];
    }
    if (saved == NULL) return CAIRN_OK;

    cairn_value value = {.size = sizeof value, .name = saved->name, .tag = saved->tag};
    cairn_state *state = NULL;
    cairn_status status = cairn_state_new(&state, error);
    if (status == CAIRN_OK && writes) status = cairn_state_set_value(state, &value, error);
    status = cairn_agree(job->store, status, error);
    if (status == CAIRN_OK) status = load(job, state, error);
    if (status == CAIRN_OK) {
        status =
            cairn_agree(job->store, writes ? take_metadata(job, state, error) : CAIRN_OK, error);
    }
    cairn_state_free(state);
    return status;
}

/* The widest elements come first, so that every tensor is aligned. */
static int by_alignment(const void *left, const void *right) {
    const struct selected *a = left;
    const struct selected *b = right;
    int order = (int)cairn_dtype_bits(b->saved->dtype) - (int)cairn_dtype_bits(a->saved->dtype);
    return order != 0 ? order : strverscmp(a->name, b->name);
}

static cairn_status begin_file(struct job *job, const char *name, struct selected *tensors,
                               size_t count, cairn_error *error) {
    qsort(tensors, count, sizeof *tensors, by_alignment);
    cairn_shard shard = {.size = sizeof shard, .memory = CAIRN_FILE};
    cairn_status status = draft_create(job->draft, name, &shard.fd, error);
    if (status != CAIRN_OK) return status;
    status = write_header(shard.fd, tensors, count, job->metadata, &shard.file_offset, error);
    if (status != CAIRN_OK) {
        failure_prefix(error, "cannot write %.*s%s: ", job->names.folder_length, job->names.path,
                       name);
    }
    for (size_t i = 0; i < count && status == CAIRN_OK; i++) {
        const cairn_tensor_info *saved = tensors[i].saved;
        shard.name = saved->name;
        shard.dtype = saved->dtype;
        shard.ndim = saved->ndim;
        shard.shape = saved->shape;
        status = cairn_state_add(job->state, &shard, error);
        shard.file_offset += saved->bytes;
    }
    return status;
}

/* How many tensors, from `first` on, go into one file. */
static size_t tensors_that_fit(const struct job *job, size_t first) {
    const struct selection *selection = &job->selection;
    uint64_t bytes = selection->items[first].saved->bytes;
    size_t end = first + 1;
    for (; end < selection->count; end++) {
        bytes += selection->items[end].saved->bytes;
        if (bytes > job->request->max_file_bytes) break;
    }
    return end - first;
}

static cairn_status begin_file_of_set(struct job *job, size_t number, struct selected *tensors,
                                      size_t count, json_t *weight_map, cairn_error *error) {
    const struct names *names = &job->names;
    json_t *name = json_sprintf("%.*s-%05zu-of-%05zu" EXTENSION, names->stem_length, names->file,
                                number, job->summary.files);
    if (name == NULL) {
        return failure(error, CAIRN_INVALID, "cannot write %s: an index needs file names in UTF-8",
                       names->index_path);
    }
    cairn_status status = begin_file(job, json_string_value(name), tensors, count, error);
    for (size_t i = 0; i < count && status == CAIRN_OK; i++) {
        if (json_object_set(weight_map, tensors[i].name, name) != 0) status = memory_failure(error);
    }
    json_decref(name);
    return status;
}

/* Loaders prefer a single file to an index, and some read every file in the folder, so a set must
 * take the place of all that was exported under its name before. */
static cairn_status retire_earlier_export(struct job *job, cairn_error *error) {
    const struct names *names = &job->names;
    struct safetensors_index earlier;
    cairn_error unreadable;
    (void)source_read_index(names->index_path, &earlier, &unreadable);
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < earlier.count && status == CAIRN_OK; i++) {
        const char *file = earlier.entries[i].file;
        if (is_name_in_set(names, file)) status = draft_retire(job->draft, file, error);
    }
    safetensors_index_free(&earlier);
    if (status != CAIRN_OK || names->set_asked) return status;
    return draft_retire(job->draft, names->file, error);
}

static cairn_status begin_set(struct job *job, cairn_error *error) {
    json_t *weight_map = json_object();
    cairn_status status = weight_map != NULL ? CAIRN_OK : memory_failure(error);
    size_t first = 0;
    for (size_t number = 1; number <= job->summary.files && status == CAIRN_OK; number++) {
        size_t count = tensors_that_fit(job, first);
        status =
            begin_file_of_set(job, number, &job->selection.items[first], count, weight_map, error);
        first += count;
    }
    int fd = -1;
    if (status == CAIRN_OK) status = retire_earlier_export(job, error);
    if (status == CAIRN_OK) status = draft_create(job->draft, job->names.index, &fd, error);
    if (status == CAIRN_OK) {
        status = write_index(fd, weight_map, job->summary.bytes, error);
        if (status != CAIRN_OK) failure_prefix(error, "cannot write %s: ", job->names.index_path);
    }
    json_decref(weight_map);
    return status;
}

static void summarize(struct job *job) {
    const struct selection *selection = &job->selection;
    struct safetensors_summary *summary = &job->summary;
    summary->tensors = selection->count;
    for (size_t i = 0; i < selection->count; i++)
        summary->bytes += selection->items[i].saved->bytes;
    for (size_t i = 0; i < selection->count; i += tensors_that_fit(job, i)) summary->files++;
    job->is_set = summary->files > 1 || job->names.set_asked;
}

static cairn_status open_folder(struct job *job, cairn_error *error) {
    const char *path = job->request->path;
    job->made_folder = text_ends_with(path, "/") && mkdir(path, 0777) == 0;
    return draft_open(job->names.path, &job->draft, error);
}

static cairn_status begin_output(struct job *job, cairn_error *error) {
    /* Some loaders refuse a file that does not say which framework it is for. */
    if (job->metadata == NULL) job->metadata = json_pack("{s:s}", "format", "pt");
    if (job->metadata == NULL) return memory_failure(error);
    struct selection *selection = &job->selection;
    cairn_status status = selection_make(job->store, job->request, selection, error);
    if (status == CAIRN_OK) status = choose_names(job->request->path, &job->names, error);
    if (status == CAIRN_OK) status = open_folder(job, error);
    if (status != CAIRN_OK) return status;
    summarize(job);
    if (job->is_set) return begin_set(job, error);
    return begin_file(job, job->names.file, selection->items, selection->count, error);
}

static cairn_status publish(struct job *job, char **written, cairn_error *error) {
    const struct names *names = &job->names;
    *written = strdup(job->is_set ? names->index_path : names->path);
    cairn_status status =
        *written != NULL ? draft_publish(job->draft, error) : memory_failure(error);
    /* The other form was not named as the output, and may be the very input. */
    const char *other = job->is_set ? names->path : names->index_path;
    if (status == CAIRN_OK && access(other, F_OK) == 0) {
        job->request->warn("%s is not part of this export, and loaders may read it instead", other);
    }
    return status;
}

static void job_free(struct job *job) {
    cairn_state_free(job->state);
    draft_close(job->draft);
    /* This removes it only if nothing was published. */
    if (job->made_folder) rmdir(job->request->path);
    selection_free(&job->selection);
    json_decref(job->metadata);
    free(job->names.path);
    free(job->names.index_path);
}

cairn_status safetensors_export(cairn_store *store, const struct safetensors_export *request,
                                struct safetensors_summary *summary, char **written,
                                cairn_error *error) {
    struct job job = {.request = request, .store = store};
    cairn_store_info *info = NULL;
    *written = NULL;
    cairn_status status = cairn_describe(store, &info, error);
    bool writes = status == CAIRN_OK && info->rank == 0;
    cairn_free(info);
    if (status == CAIRN_OK) status = cairn_state_new(&job.state, error);
    status = cairn_agree(store, status, error);
    if (status == CAIRN_OK) status = load_metadata(&job, writes, error);
    if (status == CAIRN_OK) {
        status = cairn_agree(store, writes ? begin_output(&job, error) : CAIRN_OK, error);
    }
    if (status == CAIRN_OK) status = load(&job, job.state, error);
    if (status == CAIRN_OK) {
        status = cairn_agree(store, writes ? publish(&job, written, error) : CAIRN_OK, error);
    }

    *summary = job.summary;
    job_free(&job);
    return status;
}
