#include "support/rank.h"

#include <inttypes.h>
#include <string.h>

#include "support/channel.h"
#include "support/random.h"
#include "support/scratch.h"

void test_close(test_rank *me) {
    cairn_store *store = me->store;
    me->store = NULL;
    CHECK_OK(me, cairn_close(store, &me->error));
}

bool test_restart(test_rank *me, int ranks) {
    me->ranks = ranks;
    /* Closing removes this rank's lease, so it waits for ranks that may still be counting files. */
    me->transport->regroup(me);
    test_close(me);
    test_state_reset(&me->state);
    me->transport->regroup(me);
    return me->rank < ranks;
}

void test_rank_run(test_rank *me, void (*body)(test_rank *)) {
    (void)test_restart(me, me->ranks);
    body(me);
    (void)test_restart(me, 0);
    test_state_free(&me->state);
}

cairn_status test_try_open(test_rank *me, const char *path, const cairn_options *options) {
    cairn_options chosen = options ? *options : (cairn_options){.size = sizeof chosen};
    if (chosen.timeout == 0) chosen.timeout = TEST_TIMEOUT;
    if (!chosen.domain) chosen.domain = path;
    test_close(me);
    return me->transport->open(me, path, &chosen);
}

void test_open_at(test_rank *me, const char *path, const cairn_options *options) {
    CHECK_OK(me, test_try_open(me, path, options));
}

void test_open_node(test_rank *me, int node, const cairn_options *options) {
    test_open_at(me, test_format("node%d", node).text, options);
}

void test_open(test_rank *me, const cairn_options *options) {
    test_open_node(me, me->rank, options);
}

test_shard *test_add(test_rank *me, test_shard shard) {
    return test_state_add(&me->state, shard);
}

test_shard *test_add_rows(test_rank *me, test_shard whole) {
    return test_add(me, test_split(whole, 0, me->rank, me->ranks));
}

cairn_status test_try_save(test_rank *me, uint64_t iteration, const cairn_save_options *options) {
    test_state_fill(&me->state, iteration);
    return cairn_save(me->store, iteration, me->state.handle, options, &me->error);
}

void test_save(test_rank *me, uint64_t iteration) {
    CHECK_OK(me, test_try_save(me, iteration, NULL));
}

cairn_status test_try_load(test_rank *me, const char *selector, const cairn_load_options *options,
                           cairn_report **report) {
    test_state_fill(&me->state, TEST_BLANK);
    return cairn_load(me->store, selector, me->state.handle, options, report, &me->error);
}

void test_load(const char *file, int line, test_rank *me, const char *selector,
               uint64_t generation) {
    test_check_ok(file, line, me, test_try_load(me, selector, NULL, NULL));
    test_check_holds(file, line, me, generation);
}

uint64_t test_sum(test_rank *me, uint64_t mine) {
    uint64_t all[TEST_MAX_RANKS];
    uint64_t sum = 0;
    me->transport->gather(me, &mine, all, sizeof mine);
    for (int rank = 0; rank < me->ranks; rank++) sum += all[rank];
    return sum;
}

void test_barrier(test_rank *me) {
    (void)test_sum(me, 0);
}

uint64_t test_broadcast(test_rank *me, uint64_t from_rank_0) {
    return test_sum(me, me->rank == 0 ? from_rank_0 : 0);
}

void test_check_ok(const char *file, int line, const test_rank *me, cairn_status status) {
    if (status != CAIRN_OK)
        test_fail(file, line, "%s: %s", cairn_status_name(status), me->error.message);
}

void test_check_refused(const char *file, int line, const test_rank *me, cairn_status status,
                        cairn_status expected, const char *const *words) {
    if (status != expected || me->error.status != expected) {
        test_fail(file, line, "got %s, not %s: %s", cairn_status_name(status),
                  cairn_status_name(expected), status == CAIRN_OK ? "" : me->error.message);
    }
    test_check_contains(file, line, me->error.message, words);
}

void test_check_same_error(const char *file, int line, test_rank *me) {
    const cairn_error *error = &me->error;
    uint64_t hash = test_hash((uint64_t)error->rank * 2 + error->buffers_changed, error->message,
                              strlen(error->message));
    if (test_broadcast(me, hash) != hash)
        test_fail(file, line, "rank 0 has another error than: %s", error->message);
}

void test_check_holds(const char *file, int line, const test_rank *me, uint64_t generation) {
    const test_shard *wrong = test_state_differs(&me->state, generation);
    if (wrong)
        test_fail(file, line, "\"%s\" does not hold generation %" PRIu64, wrong->name, generation);
}
