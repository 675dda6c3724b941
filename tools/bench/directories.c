/* The CPU time that a rank spends on a small save, an open and a load, in a job of many ranks that
 * each have a directory, eight to a host. The ranks are threads, and the time that they spend on
 * messages is left out. It prints lines of "TASK SECONDS", each the mean over the ranks. */
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>

#include "common.h"

enum { ELEMENTS = 256, RANKS_PER_HOST = 8, LONGEST_GATHER = 64, WARM_SAVES = 3 };
enum task { SAVE, OPEN, LOAD, TASKS };

struct rank {
    int number;
    pthread_t thread;
    pthread_cond_t changed;
    const cairn_message **offers; /* By peer, what it has yet to take. */
    unsigned gathers;
    double in_messages;
    double seconds[TASKS];
};

static struct {
    const char *folder;
    int size;
    uint64_t rounds;
    struct rank *ranks;
    pthread_mutex_t mutex;
    pthread_barrier_t barrier;
    uint8_t *gathered[2]; /* Used in turn, so that one barrier is enough. */
} job = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void *allocate(size_t count, size_t size) {
    void *items = calloc(count, size);
    require(items != NULL, "out of memory");
    return items;
}

static double thread_seconds(void) {
    return seconds_on(CLOCK_THREAD_CPUTIME_ID);
}

static cairn_status all_gather(void *context, const void *mine, void *all, size_t length,
                               double timeout) {
    (void)timeout;
    struct rank *me = context;
    double start = thread_seconds();
    uint8_t *gathered = job.gathered[me->gathers++ % 2];
    memcpy(gathered + (size_t)me->number * length, mine, length);
    pthread_barrier_wait(&job.barrier);
    memcpy(all, gathered, (size_t)job.size * length);
    me->in_messages += thread_seconds() - start;
    return CAIRN_OK;
}

static cairn_status exchange(void *context, const cairn_message *sends, size_t send_count,
                             const cairn_message *receives, size_t receive_count, double timeout) {
    (void)timeout;
    struct rank *me = context;
    double start = thread_seconds();
    pthread_mutex_lock(&job.mutex);
    for (size_t i = 0; i < send_count; i++) {
        me->offers[sends[i].peer] = &sends[i];
        pthread_cond_signal(&job.ranks[sends[i].peer].changed);
    }
    for (size_t i = 0; i < receive_count; i++) {
        struct rank *peer = &job.ranks[receives[i].peer];
        while (peer->offers[me->number] == NULL) pthread_cond_wait(&me->changed, &job.mutex);
        memcpy(receives[i].data, peer->offers[me->number]->data, receives[i].length);
        peer->offers[me->number] = NULL;
        pthread_cond_signal(&peer->changed);
    }
    for (size_t i = 0; i < send_count; i++) {
        while (me->offers[sends[i].peer] != NULL) pthread_cond_wait(&me->changed, &job.mutex);
    }
    pthread_mutex_unlock(&job.mutex);
    me->in_messages += thread_seconds() - start;
    return CAIRN_OK;
}

static cairn_store *open_store(struct rank *me) {
    char path[PATH_MAX];
    char host[32];
    snprintf(path, sizeof path, "%s/node%d", job.folder, me->number);
    snprintf(host, sizeof host, "host%d", me->number / RANKS_PER_HOST);
    cairn_group group = {sizeof group, me, me->number, job.size, all_gather, .exchange = exchange};
    cairn_retention retention = {.size = sizeof retention, .keep_last = 2};
    cairn_options options = {
        .size = sizeof options, .retention = &retention, .domain = host, .threads = 1};
    cairn_store *store = NULL;
    cairn_error error;
    require_ok(cairn_open_group(&group, path, &options, &store, &error), &error);
    return store;
}

/* Add the time since the last call, less that spent on messages. */
static void lap(struct rank *me, double *since, enum task task, bool counts) {
    double now = thread_seconds() - me->in_messages;
    if (counts) me->seconds[task] += now - *since;
    *since = now;
}

static void *run_rank(void *context) {
    struct rank *me = context;
    float weight[ELEMENTS];
    cairn_error error;
    cairn_state *state = NULL;
    require_ok(cairn_state_new(&state, &error), &error);
    add_vector(state, weight, ELEMENTS, (uint64_t)me->number, (uint64_t)job.size);
    cairn_store *store = open_store(me);
    double since = 0;
    for (uint64_t iteration = 1; iteration <= WARM_SAVES + job.rounds; iteration++) {
        bool counts = iteration > WARM_SAVES;
        for (size_t i = 0; i < ELEMENTS; i++) weight[i] = (float)iteration;
        require_ok(cairn_save(store, iteration, state, NULL, &error), &error);
        lap(me, &since, SAVE, counts);
        require_ok(cairn_close(open_store(me), &error), &error);
        lap(me, &since, OPEN, counts);
        weight[0] = 0;
        require_ok(cairn_load(store, "latest", state, NULL, NULL, &error), &error);
        require(weight[0] == (float)iteration, "the state was loaded wrong");
        lap(me, &since, LOAD, counts);
    }
    require_ok(cairn_close(store, &error), &error);
    cairn_state_free(state);
    return NULL;
}

int main(int argc, char **argv) {
    require(argc == 4, "usage: bench_directories FOLDER RANKS ROUNDS");
    struct rlimit files;
    require(getrlimit(RLIMIT_NOFILE, &files) == 0, "cannot read the limit on open files");
    files.rlim_cur = files.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &files);

    size_t size = parse_count(argv[2]);
    job.folder = argv[1];
    job.size = (int)size;
    job.rounds = parse_count(argv[3]);
    job.ranks = allocate(size, sizeof *job.ranks);
    for (size_t i = 0; i < 2; i++) job.gathered[i] = allocate(size, LONGEST_GATHER);
    pthread_barrier_init(&job.barrier, NULL, (unsigned)size);
    for (size_t i = 0; i < size; i++) {
        job.ranks[i] = (struct rank){(int)i, .changed = PTHREAD_COND_INITIALIZER,
                                     .offers = allocate(size, sizeof(cairn_message *))};
    }
    for (struct rank *rank = job.ranks; rank < job.ranks + size; rank++)
        require(pthread_create(&rank->thread, NULL, run_rank, rank) == 0, "cannot start a thread");
    double total[TASKS] = {0};
    for (struct rank *rank = job.ranks; rank < job.ranks + size; rank++) {
        pthread_join(rank->thread, NULL);
        for (size_t task = 0; task < TASKS; task++)
            total[task] += rank->seconds[task] / (double)(size * job.rounds);
    }
    printf("save %.9f\nopen %.9f\nload %.9f\n", total[SAVE], total[OPEN], total[LOAD]);
    return 0;
}
