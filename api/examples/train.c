/* A trainer that resumes on any number of ranks, rolls itself back after a loss spike, and saves
 * when a scheduler tells it to stop. All its use of Cairn is in this file. */
#include <cairn_mpi.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

static const char usage[] =
    "usage: mpiexec -n RANKS train [OPTION]... DIRECTORY...\n"
    "Give one directory for all ranks, or one for each.\n"
    "  --steps N      train for N more steps (500)\n"
    "  --until N      train up to iteration N instead\n"
    "  --every N      save at every Nth iteration (100)\n"
    "  --archive DIR  also keep every 5th version in this directory, which outlives the nodes\n"
    "  --prefix TEXT  put TEXT before the weights' names, as a wrapper does\n"
    "  --spike-at N   spoil the Nth step of this run with a huge learning rate\n"
    "On SIGUSR1 or SIGTERM it saves, archives that version, and exits with status 143.\n";

enum { EXIT_PREEMPTED = 128 + SIGTERM };

struct settings {
    uint64_t steps;
    uint64_t until;
    uint64_t every;
    uint64_t spike_at;
    const char *prefix;
    const char *directory;
    const char *archive;
};

struct progress {
    uint64_t batches;
    double best_loss;
};

struct job {
    struct model model;
    struct progress progress;
    uint64_t iteration;
    cairn_store *store;
    cairn_state *state;
    cairn_preemption *preemption;
    bool preempted;
    cairn_error error;
};

/* ---- Describing the state -------------------------------------------------------------------- */

/* The state remembers a refusal and fails the next save or load, on all ranks, so the results of
 * cairn_state_add() and its like need no check here. */
static void add_tensor(struct job *job, const struct tensor *tensor, const char *prefix) {
    struct model *model = &job->model;
    char name[CAIRN_MAX_NAME];
    cairn_shard shard = {.size = sizeof shard,
                         .name = name,
                         .dtype = CAIRN_F32,
                         .ndim = tensor->ndim,
                         .shape = tensor->shape,
                         .data = model->weights + tensor->range.first};
    snprintf(name, sizeof name, "%s%s", prefix, tensor->name);
    cairn_state_add(job->state, &shard, NULL);

    /* This rank's moments are a flat range, which may begin and end in the middle of a row. */
    struct range own = model->own;
    struct range all = tensor->range;
    int first = own.first > all.first ? own.first : all.first;
    int end = own.first + own.count;
    if (end > all.first + all.count) end = all.first + all.count;
    for (int moment = 0; moment < 2 && first < end; moment++) {
        snprintf(name, sizeof name, "adam.%s%s.%s", prefix, tensor->name,
                 moment == 0 ? "mean" : "variance");
        shard.data = (moment == 0 ? model->mean : model->variance) + (first - own.first);
        cairn_state_add_flat(job->state, &shard, (uint64_t)(first - all.first),
                             (uint64_t)(end - first), NULL);
    }
}

static void set_progress(struct job *job) {
    cairn_value value = {.size = sizeof value,
                         .name = "progress",
                         .data = &job->progress,
                         .length = sizeof job->progress};
    cairn_state_set_value(job->state, &value, NULL);
}

static void get_progress(struct job *job) {
    cairn_value value = {.size = sizeof value};
    if (cairn_state_get_value(job->state, "progress", &value, NULL) == CAIRN_OK &&
        value.length == sizeof job->progress) {
        memcpy(&job->progress, value.data, value.length);
    }
}

/* ---- Resuming, saving and rolling back ------------------------------------------------------- */

static void announce(struct job *job, const char *event) {
    uint64_t digest = model_digest(&job->model);
    if (job->model.rank != 0) return;
    for (const char *text; (text = cairn_next_warning(job->store)) != NULL;) {
        fprintf(stderr, "warning: %s\n", text);
    }
    printf("%-11s iteration %-5" PRIu64 " loss %-9.4f state %016" PRIx64 "\n", event,
           job->iteration, model_loss(&job->model), digest);
    fflush(stdout);
}

static void continue_from(struct job *job, cairn_report *report, const char *event) {
    job->iteration = report->iteration;
    cairn_free(report);
    announce(job, event);
}

static cairn_status resume(struct job *job) {
    cairn_report *report;
    cairn_status status = cairn_load(job->store, "latest", job->state, NULL, &report, &job->error);
    if (status == CAIRN_EMPTY) {
        announce(job, "starting");
        return CAIRN_OK;
    }
    if (status != CAIRN_OK) return status;
    get_progress(job);
    continue_from(job, report, "resumed");
    return CAIRN_OK;
}

/* The progress is not taken back, so training goes on with batches that it has not seen. */
static cairn_status roll_back(struct job *job) {
    cairn_report *report;
    cairn_status status =
        cairn_rollback(job->store, "min:loss", job->state, NULL, &report, &job->error);
    if (status == CAIRN_OK) continue_from(job, report, "rolled-back");
    return status;
}

/* A version with a spike is saved too. It stays as a branch, to be looked into later. */
static cairn_status checkpoint(struct job *job) {
    cairn_metric loss = {"loss", model_loss(&job->model)};
    bool healthy = loss.value < 4 * job->progress.best_loss;
    job->progress.best_loss = fmin(job->progress.best_loss, loss.value);
    set_progress(job);
    announce(job, "saving");

    cairn_save_options options = {.size = sizeof options,
                                  .metrics = &loss,
                                  .metric_count = 1,
                                  .note = healthy ? NULL : "loss spike"};
    cairn_status status = cairn_save(job->store, job->iteration, job->state, &options, &job->error);
    return status == CAIRN_OK && !healthy ? roll_back(job) : status;
}

static cairn_status train(struct job *job, const struct settings *settings) {
    for (int i = 0; i < TENSORS; i++) add_tensor(job, &tensors[i], settings->prefix);
    set_progress(job);

    cairn_status status = resume(job);
    for (uint64_t step = 1; status == CAIRN_OK && !job->preempted; step++) {
        if (settings->until > 0 ? job->iteration >= settings->until : step > settings->steps) break;
        float learning_rate = step == settings->spike_at ? 100 : 0.01F;
        model_train(&job->model, ++job->iteration, job->progress.batches++, learning_rate);
        status = cairn_preemption_due(job->preemption, &job->preempted, &job->error);
        bool is_due = job->preempted || job->iteration % settings->every == 0;
        if (status == CAIRN_OK && is_due) status = checkpoint(job);
    }
    /* The next job may run on other nodes, so the last version goes to the archive now. */
    if (status == CAIRN_OK && settings->archive != NULL) {
        status = cairn_archive_now(job->store, &job->error);
        if (status == CAIRN_OK) announce(job, "archived");
    }
    return status;
}

/* ---- The program ----------------------------------------------------------------------------- */

static bool parse_count(const char *text, uint64_t *count) {
    char *end;
    *count = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && *end == '\0';
}

static bool parse(int argc, char **argv, const struct model *model, struct settings *settings) {
    static const struct option options[] = {{"steps", required_argument, NULL, 'n'},
                                            {"until", required_argument, NULL, 'u'},
                                            {"archive", required_argument, NULL, 'a'},
                                            {"every", required_argument, NULL, 'e'},
                                            {"prefix", required_argument, NULL, 'p'},
                                            {"spike-at", required_argument, NULL, 's'},
                                            {0}};
    *settings = (struct settings){.steps = 500, .every = 100, .prefix = ""};
    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'n' && !parse_count(optarg, &settings->steps)) return false;
        if (option == 'u' && !parse_count(optarg, &settings->until)) return false;
        if (option == 'e' && !parse_count(optarg, &settings->every)) return false;
        if (option == 's' && !parse_count(optarg, &settings->spike_at)) return false;
        if (option == 'a') settings->archive = optarg;
        if (option == 'p') settings->prefix = optarg;
        if (option == '?') return false;
    }
    int directories = argc - optind;
    if (settings->every == 0 || (directories != 1 && directories != model->ranks)) return false;
    settings->directory = argv[optind + model->rank % directories];
    return true;
}

static int run(struct job *job, const struct settings *settings) {
    if (cairn_state_new(&job->state, NULL) != CAIRN_OK) MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    const cairn_preemption_options signals = {
        .size = sizeof signals, .signals = (int[]){SIGUSR1, SIGTERM}, .signal_count = 2};
    const cairn_options options = {.size = sizeof options,
                                   .archive = settings->archive,
                                   .archive_every = settings->archive != NULL ? 5 : 0};
    cairn_status status =
        cairn_preemption_open_mpi(MPI_COMM_WORLD, &signals, &job->preemption, &job->error);
    if (status == CAIRN_OK) {
        status =
            cairn_open_mpi(MPI_COMM_WORLD, settings->directory, &options, &job->store, &job->error);
    }
    if (status == CAIRN_OK) status = train(job, settings);
    /* Every rank has the same error, so one of them reports it. */
    if (status != CAIRN_OK && job->model.rank == 0) fprintf(stderr, "%s\n", job->error.message);
    cairn_close(job->store, NULL);
    cairn_preemption_close(job->preemption);
    cairn_state_free(job->state);
    if (status != CAIRN_OK) return EXIT_FAILURE;
    return job->preempted ? EXIT_PREEMPTED : EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    struct job job = {.progress.best_loss = INFINITY};
    model_init(&job.model);
    struct settings settings;
    int code = 2;
    if (parse(argc, argv, &job.model, &settings)) {
        code = run(&job, &settings);
    } else if (job.model.rank == 0) {
        fputs(usage, stderr);
    }
    model_free(&job.model);
    /* Over TCP, MPICH 4.0 can hang in MPI_Finalize(). A job that must be requeued cannot risk it.
     */
    if (code != EXIT_PREEMPTED) MPI_Finalize();
    return code;
}
