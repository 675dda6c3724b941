/* Whole jobs, with each rank a process under mpiexec. */
#include <cairn_mpi.h>
#include <signal.h>

#include "launch.h"
#include "support/storm.h"

static void a_wrapped_job_resumes_bare_on_more_ranks_with_shuffled_directories(test_rank *me) {
    test_shard w = test_whole("module.w", CAIRN_F32, SHAPE(1301, 700));
    test_shard b = test_whole("module.b", CAIRN_BF16, SHAPE(700));
    if (test_restart(me, me->ranks - 1)) {
        test_open(me, OPTIONS(cairn_options, .copies = 1));
        test_add_rows(me, w);
        test_add(me, b);
        test_set_text(me, "iteration", "40", CAIRN_REPLICATED);
        test_save(me, 40);
    }
    test_restart(me, me->ranks + 1);
    test_open_node(me, (me->rank + 1) % me->ranks, NULL);
    test_add(me, test_split(test_renamed(w, "w"), 1, me->rank, me->ranks));
    test_add(me, test_renamed(b, "b"));
    test_set_text(me, "iteration", "", CAIRN_REPLICATED);
    LOAD(me, "latest", 40);
    CHECK_STRING(test_get_text(me, "iteration").text, "40");
    test_save(me, 50);
    CHECK_EQUAL(test_version(me, "latest").copies, 2);
}

static void processes_share_a_directory_and_an_error(test_rank *me) {
    test_open_node(me, 0, NULL);
    test_add_rows(me, test_whole("w", CAIRN_F32, SHAPE(13, 7)));
    test_save(me, 1);
    CHECK_EQUAL(test_info(me).directories, 1);

    if (me->rank == 1) test_add(me, test_slice(test_whole("half", CAIRN_U8, SHAPE(8)), 0, 0, 4));
    CHECK_ALL_FAIL(me, test_try_save(me, 2, NULL), CAIRN_INVALID, "\"half\"");
    CHECK_STRING(test_log(me, NULL).text, "1");
}

static void a_signal_to_one_process_stops_all_at_one_step(test_rank *me) {
    cairn_preemption *preemption = NULL;
    const int signals[] = {SIGTERM};
    cairn_preemption_options options = {
        .size = sizeof options, .signals = signals, .signal_count = 1};
    CHECK_OK(me, cairn_preemption_open_mpi(MPI_COMM_WORLD, &options, &preemption, &me->error));
    test_open(me, NULL);
    test_add_rows(me, test_whole("w", CAIRN_F32, SHAPE(13, 7)));
    uint64_t step = 0;
    for (bool due = false; !due; step++) {
        if (step == 100 && me->rank == 1) raise(SIGTERM);
        CHECK_OK(me, cairn_preemption_due(preemption, &due, &me->error));
    }
    CHECK_BETWEEN(step, 101, 132);
    test_save(me, step); /* It fails unless all ranks give one iteration. */
    cairn_preemption_close(preemption);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON_MPI(a_wrapped_job_resumes_bare_on_more_ranks_with_shuffled_directories),
        TEST_ON_MPI(processes_share_a_directory_and_an_error),
        TEST_ON_MPI(a_signal_to_one_process_stops_all_at_one_step),
        TEST_ON_MPI(storm_of_saves),
    };
    return TEST_MPI_MAIN(tests, argc, argv);
}
