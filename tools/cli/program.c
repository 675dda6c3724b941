#include "program.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "help.h"
#include "progress.h"
#include "safetensors/failure.h"
#include "text.h"

enum { EXIT_USAGE = 2 };

const struct verb *const verbs[] = {
    &import_verb,  &export_verb,   &log_verb,     &show_verb,  &status_verb,
    &diff_verb,    &rollback_verb, &tag_verb,     &untag_verb, &note_verb,
    &metrics_verb, &prune_verb,    &drop_verb,    &rules_verb, &verify_verb,
    &repair_verb,  &drain_verb,    &archive_verb, NULL};

/* Returns a copy of `text` with this rank's number in place of each "{rank}", or NULL for NULL. The
 * caller frees it. */
static char *for_rank(const struct launcher *launcher, const char *text) {
    static const char mark[] = "{rank}";
    if (text == NULL) return NULL;
    struct builder copy;
    builder_begin(&copy);
    for (const char *at; launcher->expands_rank && (at = strstr(text, mark));
         text = at + strlen(mark)) {
        fprintf(copy.stream, "%.*s%d", (int)(at - text), text, launcher->rank);
    }
    fputs(text, copy.stream);
    return builder_end(&copy);
}

static cairn_status open_store(const struct launcher *launcher, const struct arguments *arguments,
                               const char *path, struct progress *progress, cairn_store **store,
                               cairn_error *error) {
    char **directories = must(calloc(arguments->count + 1, sizeof *directories));
    char *domain = for_rank(launcher, text_of(arguments, OPT_DOMAIN));
    const struct setting *timeout = setting_of(arguments, OPT_TIMEOUT);
    cairn_options options = {.size = sizeof options,
                             .directories = (const char *const *)directories,
                             .domain = domain,
                             .archive = text_of(arguments, OPT_ARCHIVE),
                             /* Which versions are due is for the job to say. */
                             .archive_every = has(arguments, OPT_ARCHIVE) ? UINT64_MAX : 0,
                             .timeout = timeout != NULL ? timeout->number : 0,
                             .copies = (unsigned)count_of(arguments, OPT_COPIES, 0),
                             .compress = has(arguments, OPT_COMPRESS),
                             .delta = has(arguments, OPT_DELTA),
                             .whole_store = true};
    for (const struct setting *dir = setting_of(arguments, OPT_DIR); dir;
         dir = setting_after(arguments, dir)) {
        directories[options.directory_count++] = for_rank(launcher, dir->text);
    }
    if (launcher->rank == 0 && progress->activity != NULL &&
        (isatty(STDERR_FILENO) || has(arguments, OPT_PROGRESS))) {
        options.progress = progress_report;
        options.progress_context = progress;
    }
    cairn_status status = launcher->open(path, &options, store, error);
    for (size_t i = 0; i < options.directory_count; i++) free(directories[i]);
    free(directories);
    free(domain);
    return status;
}

/* Fail unless a store exists at `path`. The library treats a missing directory as a new store, but
 * on a command line it is usually a typing mistake. */
static cairn_status expect_store(cairn_store *store, const char *path, cairn_error *error) {
    cairn_store_info *info = NULL;
    cairn_status status = cairn_describe(store, &info, error);
    if (status == CAIRN_OK && info->id == NULL) {
        const char *reason = strstr(path, "://") != NULL ? "no key begins with that prefix"
                             : access(path, F_OK) == 0   ? "the directory is empty"
                                                         : "the directory does not exist";
        status = failure(error, CAIRN_NOT_A_STORE, "there is no store at %s: %s", path, reason);
    }
    cairn_free(info);
    /* A diverged store does exist, and the verb may be `repair`. */
    if (status == CAIRN_DIVERGED) status = CAIRN_OK;
    return cairn_agree(store, status, error);
}

static bool run_verb(const struct launcher *launcher, const struct arguments *arguments) {
    const struct verb *verb = arguments->verb;
    struct progress progress = {.activity = verb->activity, .open_ended = verb->open_ended};
    char *path = for_rank(launcher, arguments->operands[0]);
    cairn_store *store = NULL;
    cairn_error error;
    cairn_status status = open_store(launcher, arguments, path, &progress, &store, &error);
    if (status == CAIRN_OK && (verb->creates == NULL || !verb->creates(arguments))) {
        status = expect_store(store, path, &error);
    }
    if (status == CAIRN_OK) status = verb->run(store, arguments, &error);
    /* Keep the order of output and messages where both go to one file. */
    fflush(stdout);
    for (const char *warning; store != NULL && (warning = cairn_next_warning(store));) {
        if (launcher->rank == 0) warn_user("%s", warning);
    }
    cairn_status closed = cairn_close(store, status == CAIRN_OK ? &error : NULL);
    if (status == CAIRN_OK) status = closed;
    /* After a loss of contact every rank reports, since rank 0 may be the one that died. */
    bool cut_off = status == CAIRN_TIMEOUT || status == CAIRN_DISCONNECTED;
    if (status != CAIRN_OK && (launcher->rank == 0 || cut_off)) complain("%s", error.message);
    if (cut_off && launcher->abandon != NULL) launcher->abandon();
    free(path);
    return status == CAIRN_OK;
}

/* Encodes the verb and the options that decide which collective calls a run makes. All ranks must
 * get the same number. */
static int call_sequence_of(const struct arguments *arguments) {
    static const enum option deciding[] = {OPT_TENSOR, OPT_FIRST_BAD, OPT_SET,
                                           OPT_RESET,  OPT_MEASURE,   OPT_FOLLOW};
    int sequence = 0;
    while (verbs[sequence] != arguments->verb) sequence++;
    sequence = 4 * sequence + 2 * arguments->wants_help + arguments->wants_version;
    for (size_t i = 0; i < sizeof deciding / sizeof *deciding; i++) {
        sequence = 2 * sequence + has(arguments, deciding[i]);
    }
    return sequence;
}

/* Each rank has its own command line. The ranks agree on whether all are valid, so that none waits
 * for one that has exited. */
static bool usage_is_right(const struct launcher *launcher, const struct arguments *arguments) {
    int first_wrong = launcher->least(arguments->problem[0] != '\0' ? launcher->rank : INT_MAX);
    if (first_wrong == launcher->rank) help_with_problem(launcher->program, arguments);
    if (first_wrong != INT_MAX) return false;
    int sequence = call_sequence_of(arguments);
    int lowest = launcher->least(sequence);
    if (lowest == -launcher->least(-sequence)) return true;
    if (launcher->rank == 0) complain("the ranks were given different verbs or options");
    return false;
}

/* An import or export keeps all files of a sharded model open at once. */
static void allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static int run(const struct launcher *launcher, const struct arguments *arguments) {
    if (!usage_is_right(launcher, arguments)) return EXIT_USAGE;
    bool succeeded = true;
    if (arguments->wants_version) {
        say("%s %s", launcher->program, cairn_version());
    } else if (arguments->wants_help) {
        help_print(launcher->program, arguments->verb);
    } else {
        succeeded = run_verb(launcher, arguments);
    }
    return terminal_finish() && succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

int program_run(const struct launcher *launcher, int argc, char **argv) {
    if (launcher->rank != 0 && freopen("/dev/null", "w", stdout) == NULL) return EXIT_FAILURE;
    terminal_start();
    allow_many_files();
    struct arguments arguments;
    arguments_parse(argc, argv, &arguments);
    arguments.least = launcher->least;
    int status = run(launcher, &arguments);
    arguments_free(&arguments);
    return status;
}
