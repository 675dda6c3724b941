/* What a save, an open, a load and each query cost in a short history and in a long one, both of
 * which keep the last two versions. It prints lines of "HISTORY TASK SECONDS". */
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "common.h"

/* A long history's costs rise and fall with each page of it, so they are averaged over one. */
enum { ELEMENTS = 256, SHORT_SPAN = 8, LONG_SPAN = 128, LISTED = 10 };

struct run {
    const char *name;
    char path[PATH_MAX];
    cairn_store *store;
    cairn_state *state;
    float weight[ELEMENTS];
    uint64_t saves;
};

static cairn_error error;

static cairn_store *open_store(const struct run *run) {
    cairn_retention retention = {.size = sizeof retention, .keep_last = 2};
    cairn_options options = {.size = sizeof options, .retention = &retention};
    cairn_store *store = NULL;
    require_ok(cairn_open(run->path, &options, &store, &error), &error);
    return store;
}

static void save(struct run *run) {
    run->saves++;
    for (size_t i = 0; i < ELEMENTS; i++) run->weight[i] = (float)run->saves;
    cairn_metric loss = {"loss", 1 / (double)run->saves};
    cairn_save_options options = {.size = sizeof options, .metrics = &loss, .metric_count = 1};
    require_ok(cairn_save(run->store, run->saves, run->state, &options, &error), &error);
}

static void reopen(struct run *run) {
    require_ok(cairn_close(open_store(run), &error), &error);
}

static void load(struct run *run) {
    run->weight[0] = 0;
    require_ok(cairn_load(run->store, "latest", run->state, NULL, NULL, &error), &error);
    require(run->weight[0] == (float)run->saves, "the state was loaded wrong");
}

static void begin(struct run *run, const char *folder, uint64_t saves) {
    static unsigned made;
    snprintf(run->path, sizeof run->path, "%s/%u", folder, made++);
    run->store = open_store(run);
    require_ok(cairn_state_new(&run->state, &error), &error);
    add_vector(run->state, run->weight, ELEMENTS, 0, 1);
    while (run->saves < saves) save(run);
}

static void end(struct run *run) {
    require_ok(cairn_close(run->store, &error), &error);
    cairn_state_free(run->state);
}

static void time_job(struct run *run, unsigned span) {
    static const struct {
        const char *name;
        void (*run)(struct run *);
    } tasks[] = {{"save", save}, {"open", reopen}, {"load", load}};
    enum { TASKS = sizeof tasks / sizeof *tasks };
    double seconds[TASKS] = {0};
    for (unsigned i = 0; i < span * TASKS; i++) {
        double start = seconds_now();
        tasks[i % TASKS].run(run);
        seconds[i % TASKS] += seconds_now() - start;
    }
    for (size_t i = 0; i < TASKS; i++)
        printf("%s %s %.9f\n", run->name, tasks[i].name, seconds[i] / span);
}

/* Each query gives the size of its answer. */

static size_t count_log(cairn_store *store, cairn_log_options options) {
    cairn_history *history = NULL;
    options.size = sizeof options;
    require_ok(cairn_log(store, &options, &history, &error), &error);
    size_t count = history->count;
    cairn_free(history);
    return count;
}

static size_t count_listing(cairn_status (*ask)(cairn_store *, const char *, cairn_listing **,
                                                cairn_error *),
                            cairn_store *store, const char *subject) {
    cairn_listing *listing = NULL;
    require_ok(ask(store, subject, &listing, &error), &error);
    size_t count = listing->count;
    cairn_free(listing);
    return count;
}

static size_t list_newest(cairn_store *store) {
    return count_log(store, (cairn_log_options){.limit = LISTED});
}

static size_t list_oldest(cairn_store *store) {
    return count_log(store, (cairn_log_options){.last_iteration = &(uint64_t){LISTED}});
}

static size_t show_old(cairn_store *store) {
    return count_listing(cairn_inspect, store, "5");
}

static size_t find_bad(cairn_store *store) {
    return count_listing(cairn_first_bad, store, NULL);
}

static size_t list_all(cairn_store *store) {
    return count_log(store, (cairn_log_options){0});
}

static size_t trace(cairn_store *store) {
    return count_listing(cairn_trace, store, "weight");
}

/* Each with a new handle, which has read no page yet. */
static void time_queries(const struct run *run) {
    const struct {
        const char *name;
        size_t (*run)(cairn_store *);
        size_t answers;
    } queries[] = {{"newest", list_newest, LISTED}, {"oldest", list_oldest, LISTED},
                   {"show", show_old, 1},           {"bad", find_bad, 0},
                   {"log", list_all, run->saves},   {"trace", trace, run->saves}};
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++) {
        double start = seconds_now();
        cairn_store *store = open_store(run);
        require(queries[i].run(store) == queries[i].answers, "a query gave a wrong answer");
        require_ok(cairn_close(store, &error), &error);
        printf("%s %s %.9f\n", run->name, queries[i].name, seconds_now() - start);
    }
}

static unsigned files;

static int count_file(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)path;
    (void)status;
    (void)walk;
    files += kind == FTW_F;
    return 0;
}

int main(int argc, char **argv) {
    require(argc == 6, "usage: bench_history FOLDER SHORT MIDDLE LONG ROUNDS");
    struct run middle = {.name = "middle"};
    struct run longest = {.name = "long"};
    begin(&middle, argv[1], parse_count(argv[3]));
    begin(&longest, argv[1], parse_count(argv[4]));
    require(nftw(longest.path, count_file, 4, 0) == 0, "cannot list the store");
    printf("long files %u\n", files);
    for (uint64_t round = 0; round < parse_count(argv[5]); round++) {
        struct run shortest = {.name = "short"};
        begin(&shortest, argv[1], parse_count(argv[2]));
        time_job(&shortest, SHORT_SPAN);
        end(&shortest);
        time_job(&longest, LONG_SPAN);
        time_queries(&middle);
        time_queries(&longest);
    }
    end(&longest);
    end(&middle);
    return 0;
}
