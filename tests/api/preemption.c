/* Agreeing on a step to stop at. */
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "support/support.h"

static cairn_preemption *open_for(test_rank *me, const cairn_preemption_options *options) {
    cairn_group group = test_new_group(me);
    cairn_preemption *preemption = NULL;
    CHECK_OK(me, cairn_preemption_open(&group, options, &preemption, &me->error));
    return preemption;
}

static bool is_due(test_rank *me, cairn_preemption *preemption) {
    bool due = false;
    CHECK_OK(me, cairn_preemption_due(preemption, &due, &me->error));
    return due;
}

static void check_same_everywhere(test_rank *me, int number) {
    int all[8];
    me->transport->gather(me, &number, all, sizeof number);
    for (int rank = 0; rank < me->ranks; rank++) CHECK_EQUAL(all[rank], number);
}

static void a_request_on_one_rank_stops_all_at_one_step(test_rank *me) {
    for (int requested_at = 0; requested_at < 150; requested_at += 7) {
        cairn_preemption *preemption = open_for(me, NULL);
        int step = 0;
        for (;; step++) {
            if (step == requested_at && me->rank == requested_at % me->ranks) {
                cairn_preemption_request(preemption);
            }
            if (is_due(me, preemption)) break;
        }
        CHECK_BETWEEN(step, requested_at, requested_at + 31);
        check_same_everywhere(me, step);
        CHECK(is_due(me, preemption));
        cairn_preemption_close(preemption);
    }
}

static void slow_steps_are_stopped_at_once(test_rank *me) {
    cairn_preemption *preemption = open_for(me, NULL);
    for (int step = 0; step < 4; step++) {
        usleep(260000);
        if (step == 3 && me->rank == 1) cairn_preemption_request(preemption);
        CHECK_EQUAL(is_due(me, preemption), step == 3);
    }
    cairn_preemption_close(preemption);
}

static void one_ranks_deadline_counts_for_all(test_rank *me) {
    double now = (double)time(NULL);
    cairn_preemption *ahead =
        open_for(me, OPTIONS(cairn_preemption_options, .deadline = now + 1e4));
    cairn_preemption *passed =
        open_for(me, OPTIONS(cairn_preemption_options, .deadline = me->rank == 1 ? now - 1 : 0));
    CHECK(!is_due(me, ahead));
    CHECK(is_due(me, passed));
    cairn_preemption_close(passed);
    cairn_preemption_close(ahead);
}

static bool is_handled(int number) {
    struct sigaction action;
    CHECK(sigaction(number, NULL, &action) == 0);
    return action.sa_handler != SIG_DFL;
}

static void only_the_signals_named_are_handled_and_only_until_closing(test_rank *me) {
    for (int round = 0; round < 2; round++) {
        cairn_preemption *preemption = NULL;
        cairn_preemption_options options = {
            .size = sizeof options, .signals = (int[]){SIGUSR1, SIGUSR1}, .signal_count = 2};
        CHECK_OK(me, cairn_preemption_open(NULL, &options, &preemption, &me->error));
        CHECK(!is_handled(SIGTERM) && !is_due(me, preemption));
        raise(SIGUSR1);
        CHECK(is_due(me, preemption));
        cairn_preemption_close(preemption);
        CHECK(!is_handled(SIGUSR1));
    }
}

static void bad_options_are_refused_and_leave_no_handler(test_rank *me) {
    const cairn_preemption_options bad[] = {
        {.size = sizeof *bad, .signals = (int[]){SIGUSR1, SIGKILL}, .signal_count = 2},
        {.size = sizeof *bad, .signals = (int[]){-1}, .signal_count = 1},
        {.size = sizeof *bad, .signal_count = 1},
        {.size = sizeof *bad, .deadline = 3600},
    };
    for (size_t i = 0; i < COUNT(bad); i++) {
        cairn_preemption *preemption = NULL;
        CHECK_EQUAL(cairn_preemption_open(NULL, &bad[i], &preemption, &me->error), CAIRN_INVALID);
        CHECK(preemption == NULL && !is_handled(SIGUSR1));
    }
}

static cairn_status count_and_fail(void *context, const void *mine, void *all, size_t length,
                                   double timeout) {
    (void)mine, (void)all, (void)length, (void)timeout;
    ++*(int *)context;
    return CAIRN_DISCONNECTED;
}

static void a_lost_rank_fails_every_call_after_one_exchange(test_rank *me) {
    int exchanges = 0;
    cairn_group group = {
        .size = sizeof group, .context = &exchanges, .ranks = 2, .all_gather = count_and_fail};
    cairn_preemption *preemption = NULL;
    CHECK_OK(me, cairn_preemption_open(&group, NULL, &preemption, &me->error));
    bool due = false;
    for (int i = 0; i < 3; i++) {
        CHECK_EQUAL(cairn_preemption_due(preemption, &due, NULL), CAIRN_DISCONNECTED);
    }
    CHECK_EQUAL(exchanges, 1);
    cairn_preemption_close(preemption);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(3, a_request_on_one_rank_stops_all_at_one_step),
        TEST_ON(2, slow_steps_are_stopped_at_once),
        TEST_ON(2, one_ranks_deadline_counts_for_all),
        TEST_ON(1, only_the_signals_named_are_handled_and_only_until_closing),
        TEST_ON(1, bad_options_are_refused_and_leave_no_handler),
        TEST_ON(1, a_lost_rank_fails_every_call_after_one_exchange),
    };
    return TEST_MAIN(tests, argc, argv);
}
