#include "handle/handle.h"

#include <math.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/numbers.h"
#include "base/workers.h"
#include "handle/warnings.h"
#include "history/retention.h"

enum { DEFAULT_TIMEOUT = 1800, LONGEST_SHORT_WAIT = 10, MOST_DEFAULT_THREADS = 8 };

struct handle {
    struct arena arena;
    struct group group;
    struct host host;
    pid_t process;
    bool any_thread;
    cairn_options options;
    uint64_t domain;
    struct rules rules; /* Parsed from the text that has this hash. */
    struct hash rules_hash;
    struct staging scratch;
    struct update_memory update_memory;
    struct warnings warnings;
    atomic_uint_fast64_t bytes_read;
    pthread_mutex_t progress_mutex;
};

static cairn_status check_options(const cairn_options *options, cairn_error *error) {
    if (!(options->timeout >= 0)) return fail(error, CAIRN_INVALID, "the timeout is negative");
    if ((unsigned)options->reuse > CAIRN_REUSE_NEVER) {
        return fail(error, CAIRN_INVALID, "the option `reuse` has no such value");
    }
    if (options->delta && options->reuse == CAIRN_REUSE_NEVER) {
        return fail(error, CAIRN_INVALID, "`delta` needs older versions, which `reuse` forbids");
    }
    if (options->archive_every > 0 && options->archive == NULL) {
        return fail(error, CAIRN_INVALID, "`archive_every` needs an `archive`");
    }
    if (options->archive_retention != NULL && options->archive_every == 0) {
        return fail(error, CAIRN_INVALID,
                    "`archive_retention` needs an `archive` and `archive_every`");
    }
    if (options->retention != NULL && options->archive_retention != NULL &&
        options->retention->thin_to != NULL && options->archive_retention->thin_to != NULL &&
        strcmp(options->retention->thin_to, options->archive_retention->thin_to) != 0) {
        return fail(error, CAIRN_INVALID, "the nodes and the archive must thin to the same names");
    }
    return CAIRN_OK;
}

static const cairn_retention *copy_retention(struct arena *arena, const cairn_retention *given) {
    if (given == NULL) return NULL;
    cairn_retention retention = retention_copy(arena, *given);
    return arena_copy(arena, &retention, sizeof retention);
}

/* Local. */
static cairn_status copy_options(struct handle *handle, const cairn_options *options,
                                 cairn_error *error) {
    cairn_status status = check_options(options, error);
    if (status != CAIRN_OK) return status;
    const char *domain = options->domain != NULL ? options->domain : handle->host.name;
    handle->domain = digest_of(domain).low;

    cairn_options *own = &handle->options;
    *own = *options;
    own->directories = NULL;
    own->archive = own->domain = NULL;
    own->rules = arena_string(&handle->arena, options->rules);
    own->retention = copy_retention(&handle->arena, options->retention);
    own->archive_retention = copy_retention(&handle->arena, options->archive_retention);
    if (handle->arena.failed) return fail_memory(error);
    const struct rules *rules = NULL;
    return handle_rules(handle, &(struct catalog){0}, &rules, error);
}

static struct hash digest_options(const cairn_options *options) {
    struct hash digest = digest_number(digest_of("open"), options->copies);
    digest = digest_text(digest, options->rules);
    digest = digest_retention(digest, options->retention);
    digest = digest_retention(digest, options->archive_retention);
    digest = digest_number(digest, options->archive != NULL);
    digest = digest_number(digest, options->archive_every);
    digest = digest_number(digest, options->delta);
    return digest_number(digest, options->whole_store);
}

/* Divide the host's CPUs and memory among the ranks on it. */
static cairn_status share_host(struct handle *handle, cairn_error *error) {
    struct group *group = &handle->group;
    const struct host *host = &handle->host;
    uint64_t mine[] = {htole64(host->kernel), htole64(host->cpu_set),
                       htole64(host->limits.memory.group), htole64(host->limits.millicpus.group),
                       htole64(group->table.any_thread)};
    cairn_status status = group_all_gather(group, CAIRN_OK, mine, sizeof mine, error);
    if (status != CAIRN_OK) return status;
    struct host_sharing sharing = {0};
    handle->any_thread = true;
    for (int rank = 0; rank < group->size; rank++) {
        struct reader answer = group_answer(group, rank);
        struct host other = {.kernel = get_u64(&answer)};
        other.cpu_set = get_u64(&answer);
        other.limits.memory.group = get_u64(&answer);
        other.limits.millicpus.group = get_u64(&answer);
        host_count_rank(host, &other, &sharing);
        handle->any_thread &= get_u64(&answer) != 0;
    }
    cairn_options *options = &handle->options;
    if (options->threads == 0) {
        options->threads =
            (unsigned)min_u64(host_cpus_per_rank(host, sharing), MOST_DEFAULT_THREADS);
    }
    options->threads = (unsigned)min_u64(max_u64(options->threads, 1), MAX_WORKERS);
    if (options->staging_bytes == 0) {
        options->staging_bytes = host_memory_per_rank(host, sharing) / 4;
    }
    return CAIRN_OK;
}

static cairn_status agree_on_options(struct handle *handle, cairn_status status,
                                     const cairn_options *options, cairn_error *error) {
    if (status == CAIRN_OK) status = copy_options(handle, options, error);
    struct hash digest = status == CAIRN_OK ? digest_options(options) : (struct hash){0};
    status = keep_failure(
        status, group_check_same(&handle->group, status, digest, "their store's options", error));
    return status == CAIRN_OK ? share_host(handle, error) : status;
}

cairn_status handle_open(cairn_status status, const cairn_group *table,
                         const cairn_options *options, struct handle **handle, cairn_error *error) {
    double timeout =
        status == CAIRN_OK && options->timeout > 0 ? options->timeout : DEFAULT_TIMEOUT;
    struct host host = host_describe();
    struct group group;
    struct handle *made = NULL;
    if (group_begin(&group, table, timeout, host.name, error) == CAIRN_OK) {
        made = calloc(1, sizeof *made);
        if (made == NULL) (void)group_vote(&group, fail_memory(error), error);
    }
    if (made == NULL) {
        group_end(&group);
        return error_status(error);
    }
    *made = (struct handle){.group = group,
                            .host = host,
                            .process = getpid(),
                            .progress_mutex = PTHREAD_MUTEX_INITIALIZER};
    made->group.host = made->host.name;
    warnings_begin(&made->warnings);
    if (table->warning != NULL) handle_warn(made, "%s", table->warning);
    status = agree_on_options(made, status, options, error);
    if (status == CAIRN_OK) {
        *handle = made;
    } else {
        handle_close(made);
    }
    return status;
}

void handle_close(struct handle *handle) {
    warnings_end(&handle->warnings);
    staging_free(&handle->scratch);
    buffer_free(&handle->update_memory.origins);
    rules_clear(&handle->rules);
    group_end(&handle->group);
    pthread_mutex_destroy(&handle->progress_mutex);
    arena_free(&handle->arena);
    free(handle);
}

cairn_status handle_agree_on_call(struct handle *handle, cairn_status status, struct hash call,
                                  cairn_error *error) {
    const char *what = "the call that they make, or its iteration, selector or options";
    return keep_failure(status, group_check_same(&handle->group, status, call, what, error));
}

struct group *handle_group(struct handle *handle) {
    return &handle->group;
}

const cairn_options *handle_options(const struct handle *handle) {
    return &handle->options;
}

const struct host *handle_host(const struct handle *handle) {
    return &handle->host;
}

uint64_t handle_domain(const struct handle *handle) {
    return handle->domain;
}

bool handle_allows_any_thread(const struct handle *handle) {
    return handle->any_thread;
}

bool handle_is_inherited(const struct handle *handle) {
    return handle->process != getpid();
}

double handle_short_wait(const struct handle *handle) {
    return fmin(LONGEST_SHORT_WAIT, handle->group.timeout / 4);
}

struct update_memory *handle_update_memory(struct handle *handle) {
    return &handle->update_memory;
}

struct staging *handle_scratch(struct handle *handle) {
    return &handle->scratch;
}

const char *handle_rules_text(const struct handle *handle, const struct catalog *catalog) {
    if (handle->options.rules != NULL) return handle->options.rules;
    return catalog->rules != NULL ? catalog->rules : default_rules;
}

cairn_status handle_rules(struct handle *handle, const struct catalog *catalog,
                          const struct rules **rules, cairn_error *error) {
    const char *text = handle_rules_text(handle, catalog);
    struct hash hash = digest_of(text);
    *rules = &handle->rules;
    if (hash_equal(hash, handle->rules_hash)) return CAIRN_OK;
    rules_clear(&handle->rules);
    cairn_status status = rules_parse(&handle->rules, text, error);
    handle->rules_hash = status == CAIRN_OK ? hash : (struct hash){0};
    return status;
}

const cairn_retention *handle_retention(const struct handle *handle,
                                        const struct catalog *catalog) {
    return handle->options.retention != NULL ? handle->options.retention
                                             : &catalog->retention[OWN_TIER];
}

void handle_apply_settings(const struct handle *handle, struct catalog *catalog) {
    const cairn_options *options = &handle->options;
    if (options->rules != NULL) catalog_set_rules(catalog, options->rules);
    if (options->retention != NULL) catalog_set_retention(catalog, OWN_TIER, options->retention);
    if (options->archive_retention != NULL)
        catalog_set_retention(catalog, OTHER_TIER, options->archive_retention);
}

void handle_note_settings_stored(struct handle *handle) {
    handle->options.archive_retention = NULL;
    handle->options.rules = NULL;
    handle->options.retention = NULL;
}

void handle_warn(struct handle *handle, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    warnings_add(&handle->warnings, format, arguments);
    va_end(arguments);
}

const char *handle_next_warning(struct handle *handle) {
    return warnings_take(&handle->warnings);
}

void handle_count_read(struct handle *handle, uint64_t bytes) {
    handle->bytes_read += bytes;
}

uint64_t handle_bytes_read(const struct handle *handle) {
    return handle->bytes_read;
}

void progress_add(struct progress *progress, uint64_t bytes) {
    struct handle *handle = progress->handle;
    if (handle->options.progress == NULL) return;
    pthread_mutex_lock(&handle->progress_mutex);
    progress->done += bytes;
    handle->options.progress(handle->options.progress_context, progress->done, progress->total);
    pthread_mutex_unlock(&handle->progress_mutex);
}
