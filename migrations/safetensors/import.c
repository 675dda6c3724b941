/* Implements safetensors_import(). The data of all files, end to end, is divided into one equal
 * share for each rank, rounded to whole rows. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "filter.h"
#include "source.h"
#include "text.h"

struct share {
    uint64_t begin;
    uint64_t end;
};

static struct share share_of(uint64_t bytes, int rank, int ranks) {
    uint64_t each = bytes / (uint64_t)ranks + 1;
    return (struct share){.begin = each * (uint64_t)rank, .end = each * ((uint64_t)rank + 1)};
}

/* For a tensor whose data begins at byte `start`, count the rows that begin before byte `position`.
 * A tensor whose rows are not whole bytes cannot be divided, so all its rows count with the
 * first. */
static uint64_t rows_before(const struct safetensors_tensor *tensor, uint64_t start,
                            uint64_t position) {
    uint64_t rows = tensor->shape[0];
    uint64_t bytes = tensor->end - tensor->begin;
    if (position <= start) return 0;
    if (position >= start + bytes || bytes % rows != 0) return rows;
    return (position - start - 1) / (bytes / rows) + 1;
}

/* Every rank adds every tensor, usually with no rows. If ranks see different files, the save then
 * fails because of a gap, and does not silently leave a tensor out. */
static cairn_status add_tensor(cairn_state *state, const struct source_file *file,
                               const struct safetensors_tensor *tensor, const char *prefix,
                               uint64_t start, struct share share, cairn_error *error) {
    /* Longer than the limit, so that the state refuses a long name and none is cut short. */
    char name[2 * CAIRN_MAX_NAME];
    int length = prefix_length(prefix);
    snprintf(name, sizeof name, "%.*s%s%s", length, length > 0 ? prefix : "", length > 0 ? "." : "",
             tensor->name);
    cairn_shard shard = {.size = sizeof shard,
                         .name = name,
                         .dtype = tensor->dtype,
                         .ndim = tensor->ndim,
                         .shape = tensor->shape,
                         .memory = CAIRN_FILE,
                         .fd = file->fd,
                         .file_offset = file->data_start + tensor->begin};
    uint64_t offset[CAIRN_MAX_AXES] = {0};
    uint64_t extent[CAIRN_MAX_AXES];
    uint64_t bytes = tensor->end - tensor->begin;
    if (tensor->ndim > 0 && bytes > 0) {
        memcpy(extent, tensor->shape, (size_t)tensor->ndim * sizeof *extent);
        offset[0] = rows_before(tensor, start, share.begin);
        extent[0] = rows_before(tensor, start, share.end) - offset[0];
        shard.offset = offset;
        shard.extent = extent;
        shard.file_offset += offset[0] * (bytes / tensor->shape[0]);
    }
    return cairn_state_add(state, &shard, error);
}

static cairn_status add_tensors(cairn_state *state, const struct source *source, const char *prefix,
                                struct filter *filter, struct share share, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    uint64_t start = 0;
    for (size_t i = 0; i < source->count; i++) {
        const struct source_file *file = &source->files[i];
        for (size_t j = 0; j < file->header.count && status == CAIRN_OK; j++) {
            const struct safetensors_tensor *tensor = &file->header.tensors[j];
            if (!filter_passes(filter, tensor->name)) continue;
            status = add_tensor(state, file, tensor, prefix, start, share, error);
            start += tensor->end - tensor->begin;
        }
    }
    return status;
}

static cairn_status add_text(cairn_state *state, const char *name, const char *text,
                             cairn_error *error) {
    cairn_value value = {.size = sizeof value, .name = name, .data = text, .length = strlen(text)};
    return cairn_state_set_value(state, &value, error);
}

static cairn_status add_metadata(cairn_state *state, const json_t *metadata, cairn_error *error) {
    if (json_object_size(metadata) == 0) return CAIRN_OK;
    char *json = json_dumps(metadata, JSON_COMPACT | JSON_SORT_KEYS);
    if (json == NULL) return memory_failure(error);
    cairn_status status = add_text(state, SAFETENSORS_METADATA, json, error);
    free(json);
    return status;
}

static cairn_status add_config(cairn_state *state, const char *model, cairn_error *error) {
    char *text = NULL;
    cairn_status status = source_read_config(model, &text, error);
    if (status == CAIRN_OK && text != NULL)
        status = add_text(state, SAFETENSORS_CONFIG, text, error);
    free(text);
    return status;
}

static struct safetensors_summary summarize(const struct source *source, struct filter *filter) {
    struct safetensors_summary summary = {.files = source->count};
    for (size_t i = 0; i < source->count; i++) {
        const struct safetensors_header *header = &source->files[i].header;
        for (size_t j = 0; j < header->count; j++) {
            if (!filter_passes(filter, header->tensors[j].name)) continue;
            summary.tensors++;
            summary.bytes += header->tensors[j].end - header->tensors[j].begin;
        }
    }
    return summary;
}

static cairn_status describe_share(const struct safetensors_import *request, int rank, int ranks,
                                   struct source *source, cairn_state *state,
                                   struct safetensors_summary *summary, cairn_error *error) {
    safetensors_warn warn = rank == 0 ? request->warn : NULL;
    struct filter filter = {0};
    cairn_status status = source_open(request->path, warn, source, error);
    if (status == CAIRN_OK) status = filter_begin(&filter, &request->filter, error);
    if (status == CAIRN_OK) {
        *summary = summarize(source, &filter);
        status = filter_check(&filter, warn, error);
    }
    if (status == CAIRN_OK && summary->tensors == 0) {
        status =
            failure(error, CAIRN_INVALID, "cannot import %s: it holds no tensor%s", request->path,
                    request->filter.skip.count > 0 ? " that is not skipped" : "");
    }
    if (status == CAIRN_OK) {
        struct share share = share_of(summary->bytes, rank, ranks);
        status = add_tensors(state, source, request->prefix, &filter, share, error);
    }
    if (status == CAIRN_OK) status = add_metadata(state, source->metadata, error);
    if (status == CAIRN_OK) status = add_config(state, request->path, error);
    filter_free(&filter);
    source_drop_headers(source);
    return status;
}

cairn_status safetensors_import(cairn_store *store, const struct safetensors_import *request,
                                struct safetensors_summary *summary, cairn_error *error) {
    struct source source = {0};
    cairn_store_info *info = NULL;
    cairn_state *state = NULL;
    cairn_status status = cairn_describe(store, &info, error);
    if (status == CAIRN_OK) status = cairn_state_new(&state, error);
    if (status == CAIRN_OK) {
        status = describe_share(request, info->rank, info->ranks, &source, state, summary, error);
    }
    status = cairn_agree(store, status, error);
    if (status == CAIRN_OK) {
        status = cairn_save(store, request->iteration, state, request->save, error);
    }
    cairn_state_free(state);
    source_close(&source);
    cairn_free(info);
    return status;
}
