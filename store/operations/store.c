#include "operations/store.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/workers.h"
#include "volume/directory.h"

enum { DEFAULT_TIMEOUT = 1800, MOST_DEFAULT_THREADS = 8, MOST_DIRECTORIES = 1 << 16 };

struct hash digest_retention(struct hash call, const cairn_retention *retention) {
    if (retention == NULL) return digest_text(call, NULL);
    call = digest_number(call, retention->keep_last);
    call = digest_number(call, retention->keep_every);
    call = digest_number(call, retention->keep_best);
    return digest_text(call, retention->best_metric);
}

cairn_status store_agree_on_call(cairn_store *store, cairn_status status, struct hash call,
                                 cairn_error *error) {
    const char *what = "the call that they make, or its iteration, selector or options";
    return keep_failure(status, group_check_same(store->group, status, call, what, error));
}

const char *store_rules_text(const cairn_store *store) {
    if (store->options.rules != NULL) return store->options.rules;
    return store->catalog.rules != NULL ? store->catalog.rules : default_rules;
}

cairn_status store_rules(cairn_store *store, const struct rules **rules, cairn_error *error) {
    const char *text = store_rules_text(store);
    struct hash hash = hash_bytes(text, strlen(text));
    *rules = &store->rules;
    if (hash_equal(hash, store->rules_hash)) return CAIRN_OK;
    rules_clear(&store->rules);
    cairn_status status = rules_parse(&store->rules, text, error);
    store->rules_hash = status == CAIRN_OK ? hash : (struct hash){0};
    return status;
}

const cairn_retention *store_retention(const cairn_store *store) {
    return store->options.retention != NULL ? store->options.retention : &store->catalog.retention;
}

void store_stand_at(cairn_store *store, const struct version *version) {
    store->position = (struct position){.known = true, .head_move = store->catalog.head_move};
    if (version == NULL) return;
    store->position.version = version->number;
    store->position.version_id = version->id;
}

/* The copy is absolute, since a trainer may change its working directory between two saves. */
static cairn_status copy_path(cairn_store *store, const char *path, const char **copy,
                              cairn_error *error) {
    if (path == NULL || path[0] == '\0') return fail(error, CAIRN_INVALID, "a path is missing");
    /* Taken literally, these would make a folder that nobody looks in. */
    bool is_home = path[0] == '~' && (path[1] == '/' || path[1] == '\0');
    if (is_home || strstr(path, "://") != NULL || strstr(path, "{rank}") != NULL) {
        return fail(error, CAIRN_INVALID,
                    "%.200s is no plain path: a store is a directory, and neither ~ nor a URL is "
                    "expanded, nor {rank} except by cairn-mpi",
                    path);
    }
    struct path whole = {""};
    if (path[0] != '/' && getcwd(whole.text, sizeof whole.text) == NULL) {
        return fail_system(error, errno, "cannot find the working directory for %.200s", path);
    }
    size_t length = strlen(whole.text);
    if (length + 1 + strnlen(path, MAX_DIRECTORY_PATH) > MAX_DIRECTORY_PATH) {
        return fail(error, CAIRN_INVALID, "the path %.60s... is too long", path);
    }
    length += (size_t)snprintf(whole.text + length, sizeof whole.text - length, "%s%s",
                               length > 1 ? "/" : "", path);
    while (length > 1 && whole.text[length - 1] == '/') length--;
    *copy = arena_text(&store->arena, whole.text, length);
    return *copy != NULL ? CAIRN_OK : fail_memory(error);
}

static cairn_status take_directories(cairn_store *store, const char *path,
                                     const char *const *others, size_t count, cairn_error *error) {
    if (count > MOST_DIRECTORIES || (count > 0 && others == NULL)) {
        return fail(error, CAIRN_INVALID, "the list of further directories is not valid");
    }
    store->directories = arena_new(&store->arena, struct directory, count + 1);
    if (store->directories == NULL) return fail_memory(error);
    store->directory_count = count + 1;
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i <= count && status == CAIRN_OK; i++) {
        status =
            copy_path(store, i == 0 ? path : others[i - 1], &store->directories[i].path, error);
    }
    return status;
}

static cairn_status check_options(const cairn_options *options, cairn_error *error) {
    if (!(options->timeout >= 0)) return fail(error, CAIRN_INVALID, "the timeout is negative");
    if ((unsigned)options->reuse > CAIRN_REUSE_NEVER) {
        return fail(error, CAIRN_INVALID, "the option `reuse` has no such value");
    }
    if (options->archive_every > 0 && options->archive == NULL) {
        return fail(error, CAIRN_INVALID, "`archive_every` needs an `archive`");
    }
    return CAIRN_OK;
}

static cairn_status take_options(cairn_store *store, const char *path, const cairn_options *options,
                                 cairn_error *error) {
    cairn_status status = check_options(options, error);
    if (status != CAIRN_OK) return status;
    cairn_options *own = &store->options;
    *own = *options;
    own->rules = arena_string(&store->arena, options->rules);
    if (options->retention != NULL) {
        cairn_retention retention = *options->retention;
        retention.best_metric = arena_string(&store->arena, retention.best_metric);
        own->retention = arena_copy(&store->arena, &retention, sizeof retention);
    }
    const char *domain = options->domain != NULL ? options->domain : store->common->host.name;
    store->domain = hash_bytes(domain, strlen(domain)).low;
    if (store->arena.failed) return fail_memory(error);

    const struct rules *rules = NULL;
    status = store_rules(store, &rules, error);
    if (status == CAIRN_OK && options->archive != NULL) {
        status = copy_path(store, options->archive, &own->archive, error);
    }
    if (status != CAIRN_OK) return status;
    return take_directories(store, path, options->directories, options->directory_count, error);
}

static struct hash digest_options(const cairn_options *options) {
    struct hash call = digest_number(digest_of("open"), options->copies);
    call = digest_text(call, options->rules);
    call = digest_retention(call, options->retention);
    call = digest_number(call, options->archive != NULL);
    call = digest_number(call, options->archive_every);
    return digest_number(call, options->whole_store);
}

/* Divide the host's CPUs and memory among the ranks on it. */
static cairn_status meet_neighbours(cairn_store *store, cairn_error *error) {
    struct common *common = store->common;
    const struct host *host = &common->host;
    uint64_t mine[] = {htole64(host->kernel), htole64(host->cpu_set),
                       htole64(store->group->table.any_thread)};
    cairn_status status = group_all_gather(store->group, CAIRN_OK, mine, sizeof mine, error);
    if (status != CAIRN_OK) return status;
    unsigned on_host = 0;
    unsigned on_cpus = 0;
    common->any_thread = true;
    for (int rank = 0; rank < store->group->size; rank++) {
        struct reader answer = group_answer(store->group, rank);
        bool same_host = get_u64(&answer) == host->kernel;
        bool same_cpus = get_u64(&answer) == host->cpu_set;
        on_host += same_host;
        on_cpus += same_host && same_cpus;
        common->any_thread &= get_u64(&answer) != 0;
    }
    cairn_options *options = &store->options;
    if (options->threads == 0) {
        options->threads =
            (unsigned)min_u64(host->cpus / max_u64(on_cpus, 1), MOST_DEFAULT_THREADS);
    }
    options->threads = (unsigned)min_u64(max_u64(options->threads, 1), MAX_WORKERS);
    if (options->staging_bytes == 0)
        options->staging_bytes = host->memory / 4 / max_u64(on_host, 1);
    return CAIRN_OK;
}

static cairn_status set_up(cairn_store *store, cairn_status status, const char *path,
                           const cairn_options *options, cairn_error *error) {
    if (status == CAIRN_OK) status = take_options(store, path, options, error);
    if (status == CAIRN_OK && options->archive != NULL) {
        status = store_open_archive(store, store->options.archive, &store->archive, error);
    }
    struct hash digest = status == CAIRN_OK ? digest_options(options) : (struct hash){0};
    status = keep_failure(
        status, group_check_same(store->group, status, digest, "their store's options", error));
    if (status == CAIRN_OK) status = meet_neighbours(store, error);
    if (status != CAIRN_OK) return status;
    if (store->archive != NULL) store->archive->options.threads = store->options.threads;
    status = survey_read(store, error);
    /* A repair needs a handle. */
    return status == store->refusal.status ? CAIRN_OK : status;
}

cairn_status store_open(cairn_status status, const cairn_group *table, const char *path,
                        const cairn_options *options, cairn_store **store, cairn_error *error) {
    double timeout =
        status == CAIRN_OK && options->timeout > 0 ? options->timeout : DEFAULT_TIMEOUT;
    struct common *common = calloc(1, sizeof *common);
    cairn_store *made = calloc(1, sizeof *made);
    struct host host = host_describe();
    struct group group;
    if (group_begin(&group, table, timeout, host.name, error) != CAIRN_OK) {
        status = error_status(error);
    } else if (common == NULL || made == NULL) {
        status = group_vote(&group, fail_memory(error), error);
    }
    if (common == NULL || made == NULL || group.ballots == NULL) {
        group_end(&group);
        free(common);
        free(made);
        return status;
    }
    *common = (struct common){group, host, getpid(), .progress_mutex = PTHREAD_MUTEX_INITIALIZER,
                              .warning_mutex = PTHREAD_MUTEX_INITIALIZER};
    common->group.host = common->host.name;
    made->common = common;
    made->group = &common->group;
    status = set_up(made, status, path, options, error);
    if (status == CAIRN_OK) {
        *store = made;
    } else {
        store_close(made);
    }
    return status;
}

cairn_status store_open_archive(cairn_store *store, const char *path, cairn_store **archive,
                                cairn_error *error) {
    cairn_store *made = *archive = calloc(1, sizeof *made);
    if (made == NULL) return fail_memory(error);
    made->common = store->common;
    made->group = store->group;
    made->domain = store->domain;
    made->options = (cairn_options){.rules = store->options.rules,
                                    .progress = store->options.progress,
                                    .progress_context = store->options.progress_context,
                                    .threads = store->options.threads};
    return path != NULL ? take_directories(made, path, NULL, 0, error) : CAIRN_OK;
}

void store_free(cairn_store *store) {
    if (store == NULL) return;
    plan_clear(&store->plan);
    staging_free(&store->snapshot);
    survey_clear(&store->survey);
    catalog_clear(&store->catalog);
    rules_clear(&store->rules);
    index_clear(&store->index);
    arena_free(&store->arena);
    free(store);
}

void store_close(cairn_store *store) {
    struct common *common = store->common;
    store_free(store->archive);
    store_free(store);

    store_drop_warnings(common);
    staging_free(&common->scratch);
    group_end(&common->group);
    pthread_mutex_destroy(&common->progress_mutex);
    pthread_mutex_destroy(&common->warning_mutex);
    free(common);
}
