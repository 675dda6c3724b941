/* Implements safetensors_export(). Rank 0 creates the files and writes their headers. Each file
 * then has one writer, which adds the space after the header to its state as CAIRN_FILE shards. One
 * load fills them all, and ranks that write no file only supply their chunks.
 *
 * No file has two writers, because NFS clients that write to one page overwrite each other. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "earlier.h"
#include "output.h"
#include "source.h"
#include "text.h"

struct job {
    const struct safetensors_export *request;
    cairn_store *store;
    int rank;
    bool in_parallel; /* Ranks other than 0 may write. */
    struct selection selection;
    struct output output;
    json_t *metadata; /* This and the next are set on rank 0 only. */
    char *config;
};

struct id_selector {
    char text[sizeof "id:0123456789abcdef"];
};

static struct id_selector selector_of(const cairn_version_info *version) {
    struct id_selector selector;
    snprintf(selector.text, sizeof selector.text, "id:%s", version->id);
    return selector;
}

static cairn_status load(const struct job *job, cairn_state *state, cairn_error *error) {
    const cairn_load_options options = {.size = sizeof options,
                                        .exact = true,
                                        .cast = true,
                                        .peek = true,
                                        .update = job->request->follows};
    return cairn_load(job->store, selector_of(job->request->listing->version).text, state, &options,
                      NULL, error);
}

/* ---- The metadata and the config ------------------------------------------------------------- */

static cairn_status take_value(struct job *job, const cairn_state *state, const char *name,
                               cairn_error *error) {
    const struct safetensors_export *request = job->request;
    cairn_value value = {.size = sizeof value};
    cairn_status status = cairn_state_get_value(state, name, &value, error);
    if (status != CAIRN_OK) return status;
    status = strcmp(name, SAFETENSORS_CONFIG) == 0
                 ? config_text(&value, request->cast, request->warn, &job->config, error)
                 : safetensors_parse_metadata(value.data, value.length, &job->metadata, error);
    if (status != CAIRN_INVALID) return status;
    warning(request->warn, "leaving out the value \"%s\": %s", name, error->message);
    return CAIRN_OK;
}

/* Collective. */
static cairn_status load_value(struct job *job, const cairn_tensor_info *saved,
                               cairn_error *error) {
    cairn_value value = {.size = sizeof value, .name = saved->name, .tag = saved->tag};
    cairn_state *state = NULL;
    cairn_status status = cairn_state_new(&state, error);
    if (status == CAIRN_OK && job->rank == 0) status = cairn_state_set_value(state, &value, error);
    status = cairn_agree(job->store, status, error);
    if (status == CAIRN_OK) status = load(job, state, error);
    if (status == CAIRN_OK) {
        if (job->rank == 0) status = take_value(job, state, saved->name, error);
        status = cairn_agree(job->store, status, error);
    }
    cairn_state_free(state);
    return status;
}

/* ---- Dividing the files among ranks ---------------------------------------------------------- */

static cairn_status plan(struct job *job, cairn_error *error) {
    safetensors_warn warn = job->rank == 0 ? job->request->warn : NULL;
    cairn_status status = selection_make(job->store, job->request, warn, &job->selection, error);
    if (status != CAIRN_OK) return status;
    return output_plan(job->request, &job->selection, &job->output, error);
}

static cairn_status create(struct job *job, cairn_error *error) {
    /* Some loaders refuse a file that does not say which framework it is for. */
    if (job->metadata == NULL) job->metadata = json_pack("{s:s}", "format", "pt");
    if (job->metadata == NULL) return memory_failure(error);
    cairn_status status = plan(job, error);
    if (status != CAIRN_OK) return status;
    bool shared = job->in_parallel && job->output.summary.files > 1;
    return output_create(&job->output, job->metadata, job->config, shared, error);
}

/* Collective. */
static int from_rank_0(const struct job *job, int number) {
    return job->request->least(job->rank == 0 ? number : INT_MAX);
}

static bool open_file(struct job *job, struct output_file *file, int draft) {
    file->fd = draft_open_shared(job->output.path, draft, file->name);
    return file->fd >= 0 && source_data_start(file->fd, &file->data_start);
}

/* Whether this rank sees rank 0's draft, and would put the same tensors in it. Each rank has a
 * command line of its own. */
static bool can_help(struct job *job, int draft, int file_count, int checksum) {
    cairn_error ignored;
    if (plan(job, &ignored) != CAIRN_OK || job->output.summary.files != (size_t)file_count ||
        output_checksum(&job->output) != checksum) {
        return false;
    }
    int fd = draft_open_shared(job->output.path, draft, job->output.files[0].name);
    if (fd >= 0) close(fd);
    return fd >= 0;
}

/* Assign the files round-robin to the ranks that can write them. Afterwards a file's `fd` is set on
 * the rank that writes it. Collective. */
static cairn_status share_files(struct job *job, cairn_error *error) {
    int file_count = from_rank_0(job, (int)job->output.summary.files);
    if (file_count == 1) return CAIRN_OK;
    int draft = from_rank_0(job, job->rank == 0 ? draft_id(job->output.draft) : 0);
    int checksum = from_rank_0(job, output_checksum(&job->output));
    bool helps = job->rank != 0 && can_help(job, draft, file_count, checksum);
    cairn_status status = CAIRN_OK;
    for (int i = 1, writer = 0; i < file_count; i++) {
        writer = job->request->least(helps && job->rank > writer ? job->rank : INT_MAX);
        if (writer == INT_MAX) writer = 0;
        if (writer == 0) continue;
        if (job->rank == 0) job->output.files[i].fd = -1;
        if (job->rank == writer && !open_file(job, &job->output.files[i], draft)) {
            status = system_failure(error, "cannot write %s", job->output.files[i].name);
        }
    }
    return cairn_agree(job->store, status, error);
}

/* ---- Writing the data ------------------------------------------------------------------------ */

static cairn_status describe_file(const struct output_file *file, cairn_state *state,
                                  cairn_error *error) {
    cairn_shard shard = {.size = sizeof shard,
                         .memory = CAIRN_FILE,
                         .fd = file->fd,
                         .file_offset = file->data_start};
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < file->count && status == CAIRN_OK; i++) {
        const struct selected *tensor = &file->tensors[i];
        shard.name = tensor->saved->name;
        shard.dtype = tensor->dtype;
        shard.ndim = tensor->saved->ndim;
        shard.shape = tensor->saved->shape;
        status = cairn_state_add(state, &shard, error);
        shard.file_offset += tensor->bytes;
    }
    return status;
}

/* Each writer syncs its own files, since a sync on rank 0 would not flush another host's cache. */
static cairn_status sync_own_files(const struct output *output, cairn_error *error) {
    for (size_t i = 0; i < output->summary.files; i++) {
        const struct output_file *file = &output->files[i];
        if (file->fd >= 0 && fsync(file->fd) != 0) {
            return system_failure(error, "cannot write %s", file->name);
        }
    }
    return CAIRN_OK;
}

/* Collective. */
static cairn_status fill_own_files(const struct job *job, cairn_error *error) {
    const struct output *output = &job->output;
    cairn_state *state = NULL;
    if (job->request->follows && output->summary.files > 0) earlier_export_copy(output);
    cairn_status status = cairn_state_new(&state, error);
    for (size_t i = 0; i < output->summary.files && status == CAIRN_OK; i++) {
        if (output->files[i].fd >= 0) status = describe_file(&output->files[i], state, error);
    }
    status = cairn_agree(job->store, status, error);
    if (status == CAIRN_OK) status = load(job, state, error);
    if (status == CAIRN_OK) status = cairn_agree(job->store, sync_own_files(output, error), error);
    cairn_state_free(state);
    return status;
}

cairn_status safetensors_hold(cairn_store *store, const char *selector, cairn_listing **listing,
                              cairn_error *error) {
    cairn_version_info *held = NULL;
    *listing = NULL;
    cairn_status status = cairn_hold(store, selector, &held, error);
    if (status != CAIRN_OK) return status;
    status = cairn_inspect(store, selector_of(held).text, listing, error);
    if (status != CAIRN_OK) cairn_release(store, held->id);
    cairn_free(held);
    return status;
}

void safetensors_release(cairn_store *store, cairn_listing *listing) {
    if (listing != NULL) cairn_release(store, listing->version->id);
    cairn_free(listing);
}

cairn_status safetensors_export(cairn_store *store, const struct safetensors_export *request,
                                struct safetensors_summary *summary, char **written,
                                cairn_error *error) {
    struct job job = {.request = request, .store = store};
    cairn_store_info *info = NULL;
    *written = NULL;
    cairn_status status = cairn_describe(store, &info, error);
    if (status == CAIRN_OK) {
        job.rank = info->rank;
        job.in_parallel = info->ranks > 1 && request->least != NULL;
    }
    cairn_free(info);
    status = cairn_agree(store, status, error);
    for (size_t i = 0; i < request->listing->count && status == CAIRN_OK; i++) {
        const cairn_tensor_info *saved = request->listing->items[i];
        if (selection_describes_model(saved)) status = load_value(&job, saved, error);
    }
    if (status == CAIRN_OK) {
        status = cairn_agree(store, job.rank == 0 ? create(&job, error) : CAIRN_OK, error);
    }
    if (status == CAIRN_OK && job.in_parallel) status = share_files(&job, error);
    if (status == CAIRN_OK) status = fill_own_files(&job, error);
    if (status == CAIRN_OK) {
        if (job.rank == 0) status = output_publish(&job.output, written, error);
        status = cairn_agree(store, status, error);
    }

    *summary = job.output.summary;
    output_free(&job.output);
    selection_free(&job.selection);
    json_decref(job.metadata);
    free(job.config);
    return status;
}
