/* Random saves, rollbacks, tags, prunes and reopens, against a model kept in memory. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/support.h"

#define STEPS 500
#define TENSORS 6
#define TAGS 2

typedef struct model_version {
    uint64_t parent;
    uint64_t iteration;
    uint64_t generations[TENSORS];
    double loss;
    bool has_nan;
    bool has_data;
} model_version;

/* Every rank keeps the same model. Versions are numbered from 1. */
typedef struct store_model {
    test_rank *me;
    test_random random;
    test_text path;
    bool has_deltas; /* Most jobs save with deltas, and all but one tensor gain. */
    cairn_retention retention;
    uint64_t count;
    uint64_t head;
    uint64_t base; /* The next save's parent, or 0 for the head. */
    uint64_t tagged[TAGS];
    model_version versions[STEPS + 2];
} store_model;

static const char *const tag_names[TAGS] = {"alpha", "beta"};

static uint64_t draw(store_model *model, uint64_t limit) {
    return test_random_below(&model->random, limit);
}

static uint64_t draw_version_with_data(store_model *model) {
    uint64_t number = 0;
    while (!model->versions[number].has_data) number = 1 + draw(model, model->count);
    return number;
}

static cairn_retention draw_retention(store_model *model) {
    cairn_retention retention = {.size = sizeof retention, .keep_last = draw(model, 5)};
    if (draw(model, 3) == 0) retention.keep_every = 7;
    retention.keep_best = draw(model, 3);
    if (retention.keep_best) retention.best_metric = "min:loss";
    return retention;
}

static bool descends(const store_model *model, uint64_t number, uint64_t ancestor) {
    while (number > ancestor) number = model->versions[number].parent;
    return number == ancestor;
}

static bool is_on_line(const store_model *model, uint64_t number) {
    return descends(model, model->head, number);
}

/* Of equals, one on the head's line wins, and then the newer. */
static bool wins_tie(const store_model *model, uint64_t a, uint64_t b) {
    return is_on_line(model, a) != is_on_line(model, b) ? is_on_line(model, a) : a > b;
}

/* How many versions with data beat this one, on the head's line or anywhere. */
static uint64_t count_better(const store_model *model, uint64_t number, bool only_line) {
    uint64_t better = 0;
    for (uint64_t other = 1; other <= model->count; other++) {
        double loss = model->versions[other].loss;
        double mine = model->versions[number].loss;
        better += model->versions[other].has_data && (!only_line || is_on_line(model, other)) &&
                  (loss < mine || (loss == mine && wins_tie(model, other, number)));
    }
    return better;
}

static bool is_unpassed_tip(const store_model *model, uint64_t number) {
    const model_version *version = &model->versions[number];
    if (!version->has_data) return false;
    for (uint64_t other = number + 1; other <= model->count; other++) {
        if (model->versions[other].has_data && descends(model, other, number)) return false;
    }
    return !is_on_line(model, number) &&
           version->iteration >= model->versions[model->head].iteration;
}

static bool stays_on_a_branch(const store_model *model, uint64_t number,
                              const cairn_retention *keep) {
    uint64_t most = keep->keep_last ? keep->keep_last : 1;
    uint64_t iteration = model->versions[number].iteration;
    uint64_t higher_tips = 0;
    bool is_milestone = keep->keep_every && iteration % keep->keep_every == 0;
    for (uint64_t other = 1; other <= model->count; other++) {
        uint64_t theirs = model->versions[other].iteration;
        higher_tips += is_unpassed_tip(model, other) &&
                       (theirs > iteration || (theirs == iteration && other > number));
        if (model->versions[other].has_data && theirs == iteration &&
            wins_tie(model, other, number))
            is_milestone = false;
    }
    return model->count - number < most || is_milestone ||
           (is_unpassed_tip(model, number) && higher_tips < most) ||
           count_better(model, number, false) < keep->keep_best;
}

static void apply_retention(store_model *model, const cairn_retention *keep) {
    if (!keep->keep_last && !keep->keep_every && !keep->keep_best) return;
    bool kept[STEPS + 2] = {false};
    for (uint64_t number = 1; number <= model->count; number++)
        kept[number] = model->versions[number].has_data && stays_on_a_branch(model, number, keep);

    bool clean_found = false;
    uint64_t depth = 0;
    for (uint64_t number = model->head; number; number = model->versions[number].parent) {
        const model_version *version = &model->versions[number];
        if (!version->has_data) continue;
        kept[number] = depth == 0 || depth < keep->keep_last ||
                       (keep->keep_every && version->iteration % keep->keep_every == 0) ||
                       count_better(model, number, true) < keep->keep_best ||
                       (!clean_found && !version->has_nan);
        clean_found = clean_found || !version->has_nan;
        depth++;
    }
    for (int tag = 0; tag < TAGS; tag++) kept[model->tagged[tag]] = true;
    for (uint64_t number = 1; number <= model->count; number++)
        model->versions[number].has_data &= kept[number];
}

static float *probe(const store_model *model) {
    return model->me->state.shards[TENSORS]->data;
}

static void save(store_model *model) {
    test_rank *me = model->me;
    uint64_t parent = model->base ? model->base : model->head;
    uint64_t number = ++model->count;
    model_version *version = &model->versions[number];
    *version = model->versions[parent];
    version->parent = parent;
    version->iteration += draw(model, 4);
    version->loss = (double)draw(model, 20);
    version->has_nan = draw(model, 5) == 0;
    version->has_data = true;
    for (uint64_t i = 0; i < TENSORS; i++) {
        if (!parent || draw(model, i + 1) == 0) version->generations[i] = number;
        test_shard_fill(me->state.shards[i], version->generations[i]);
    }
    *probe(model) = version->has_nan ? NAN : 1;

    cairn_metric loss = {"loss", version->loss};
    cairn_save_options options = {.size = sizeof options, .metrics = &loss, .metric_count = 1};
    options.new_root = draw(model, 50) == 0;
    if (options.new_root) version->parent = version->iteration = 0;
    CHECK_OK(me, (draw(model, 4) ? cairn_save : cairn_save_async)(
                     me->store, version->iteration, me->state.handle, &options, &me->error));
    CHECK_OK(me, cairn_wait(me->store, &me->error));
    model->head = model->base = number;
    apply_retention(model, &model->retention);
}

static test_text selector_of(uint64_t number) {
    return test_format("@%" PRIu64, number);
}

static void check_state_is(const store_model *model, uint64_t number) {
    const model_version *version = &model->versions[number];
    for (int i = 0; i < TENSORS; i++)
        CHECK(test_shard_holds(model->me->state.shards[i], version->generations[i]));
    CHECK_EQUAL(isnan(*probe(model)) != 0, version->has_nan);
}

static void load(store_model *model, uint64_t number, bool peek) {
    test_rank *me = model->me;
    cairn_status status = test_try_load(me, selector_of(number).text,
                                        OPTIONS(cairn_load_options, .peek = peek), NULL);
    if (!model->versions[number].has_data) {
        CHECK_REFUSED(me, status, CAIRN_NOT_FOUND, "pruned");
        return;
    }
    CHECK_OK(me, status);
    check_state_is(model, number);
    if (!peek) model->base = number;
}

static void roll_back(store_model *model) {
    test_rank *me = model->me;
    model->head = model->base = draw_version_with_data(model);
    cairn_state *state = draw(model, 2) ? me->state.handle : NULL;
    CHECK_OK(me, cairn_rollback(me->store, selector_of(model->head).text, state, NULL, NULL,
                                &me->error));
    if (state) check_state_is(model, model->head);
}

static void tag(store_model *model) {
    test_rank *me = model->me;
    uint64_t which = draw(model, TAGS);
    uint64_t *tagged = &model->tagged[which];
    *tagged = *tagged && draw(model, 2) ? 0 : draw_version_with_data(model);
    CHECK_OK(me, *tagged ? cairn_tag(me->store, selector_of(*tagged).text, tag_names[which], true,
                                     &me->error)
                         : cairn_untag(me->store, tag_names[which], &me->error));
}

static void prune(store_model *model) {
    cairn_retention retention = draw_retention(model);
    const cairn_prune_options *options =
        OPTIONS(cairn_prune_options, .retention = &retention, .remember = draw(model, 2) == 0);
    CHECK_OK(model->me, cairn_prune(model->me->store, options, NULL, &model->me->error));
    apply_retention(model, &retention);
    if (options->remember) model->retention = retention;
}

static void reopen(store_model *model) {
    test_rank *me = model->me;
    bool delta = model->has_deltas && draw(model, 5) > 0;
    int node = (me->rank + (int)draw(model, 2)) % me->ranks;
    test_open_at(me, test_format("%s/node%d", model->path.text, node).text,
                 OPTIONS(cairn_options, .compress = draw(model, 3) == 0, .delta = delta));
    model->base = 0;
}

static void check_log(const store_model *model) {
    test_rank *me = model->me;
    cairn_history *history = NULL;
    CHECK_OK(me,
             cairn_log(me->store, OPTIONS(cairn_log_options, .all = true), &history, &me->error));
    CHECK_EQUAL(history->count, model->count);
    uint64_t next_on_line = model->head;
    for (uint64_t number = model->count; number > 0; number--) {
        const cairn_version_info *found = history->items[model->count - number];
        const model_version *expected = &model->versions[number];
        if (found->has_data != expected->has_data)
            FAIL("version %" PRIu64 " %s its data", number, found->has_data ? "kept" : "lost");
        CHECK(found->version == number && found->parent == expected->parent);
        CHECK(found->iteration == expected->iteration && found->metrics[0].value == expected->loss);
        CHECK(found->clean == !expected->has_nan && found->is_head == (number == model->head));
        CHECK_EQUAL(found->tags.count, (model->tagged[0] == number) + (model->tagged[1] == number));
        CHECK_EQUAL(found->on_line, number == next_on_line);
        if (found->on_line) next_on_line = expected->parent;
    }
    cairn_free(history);
}

/* A segment is needed if the store misses it. */
static void check_every_segment_is_needed(const store_model *model) {
    test_rank *me = model->me;
    test_barrier(me);
    test_files files = test_list_files(model->path.text);
    for (size_t i = 0; i < files.count; i++) {
        const char *path = files.items[i].path.text;
        if (!strstr(path, ".chunks")) continue;
        test_barrier(me);
        if (me->rank == 0) CHECK(rename(path, "hidden") == 0);
        test_barrier(me);
        if (cairn_verify(me->store, NULL, NULL, NULL) != CAIRN_DAMAGED)
            FAIL("%s is not needed", path);
        if (me->rank == 0) CHECK(rename("hidden", path) == 0);
    }
    free(files.items);
    test_barrier(me);
    CHECK_OK(me, cairn_verify(me->store, NULL, NULL, &me->error));
}

static void step(store_model *model) {
    uint64_t choice = draw(model, 20);
    if (choice < 10)
        save(model);
    else if (choice < 12)
        roll_back(model);
    else if (choice < 14)
        tag(model);
    else if (choice < 16)
        prune(model);
    else if (choice < 18)
        reopen(model);
    else
        load(model, choice == 18 ? draw_version_with_data(model) : 1 + draw(model, model->count),
             draw(model, 2) == 0);
}

static void run(test_rank *me, uint64_t seed, bool has_deltas) {
    store_model *model = test_alloc(sizeof *model);
    model->me = me;
    model->random.state = test_mix(seed);
    model->path = test_format("%" PRIu64, seed);
    model->has_deltas = has_deltas;
    for (int i = 0; i < TENSORS; i++) {
        test_shard tensor = test_whole(test_format("t%d", i).text, CAIRN_F32, SHAPE(4, 1500));
        if (has_deltas)
            tensor = test_whole(tensor.name, i % 2 ? CAIRN_F32 : CAIRN_BF16, SHAPE(4, 6000));
        tensor.drifts = has_deltas && i != 1;
        test_add_rows(me, tensor);
    }
    test_add(me, test_whole("probe", CAIRN_F32, SCALAR));
    reopen(model);
    save(model);
    for (int count = 1; count <= STEPS; count++) {
        test_context("seed %" PRIu64 ", step %d", seed, count);
        step(model);
        check_log(model);
        for (uint64_t number = 1; count % 20 == 0 && number <= model->count; number++) {
            if (model->versions[number].has_data) load(model, number, true);
        }
    }
    check_every_segment_is_needed(model);
    free(model);
}

static void the_store_follows_a_simple_model(test_rank *me) {
    for (uint64_t seed = test_seed(1), end = seed + 4; seed < end; seed++) {
        if (test_restart(me, seed % 3 == 0 ? 2 : 1)) run(me, seed, false);
    }
}

static void it_does_so_with_deltas(test_rank *me) {
    for (uint64_t seed = test_seed(1), end = seed + 2; seed < end; seed++) {
        if (test_restart(me, seed % 2 == 0 ? 2 : 1)) run(me, seed, true);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST_ON(2, the_store_follows_a_simple_model),
                                       TEST_ON(2, it_does_so_with_deltas)};
    return TEST_MAIN(tests, argc, argv);
}
