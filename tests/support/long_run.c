#include "support/long_run.h"

#include <string.h>

bool start_small_job(test_rank *me, const char *nodes, const cairn_options *options) {
    if (!test_restart(me, (int)strlen(nodes))) return false;
    test_open_node(me, nodes[me->rank] - '0', options);
    test_add_rows(me, SMALL);
    return true;
}

void save_run(test_rank *me, uint64_t first, uint64_t last) {
    const test_shard *shard = me->state.shards[0];
    for (uint64_t iteration = first; iteration <= last; iteration++) {
        for (size_t i = 0; i < test_shard_bytes(shard) / sizeof(float); i++)
            ((float *)shard->data)[i] = (float)iteration;
        cairn_metric loss = {"loss", 1 / (double)iteration};
        CHECK_OK(me, cairn_save(me->store, iteration, me->state.handle,
                                OPTIONS(cairn_save_options, .metrics = &loss, .metric_count = 1),
                                &me->error));
    }
    CHECK_OK(me, cairn_wait(me->store, &me->error));
}

void resume_run(test_rank *me, const char *selector, uint64_t iteration) {
    float *first = me->state.shards[0]->data;
    *first = 0;
    CHECK_OK(me, cairn_load(me->store, selector, me->state.handle, NULL, NULL, &me->error));
    CHECK(*first == (float)iteration);
}

void check_log(test_rank *me, uint64_t last) {
    cairn_history *log = NULL;
    CHECK_OK(me, cairn_log(me->store, NULL, &log, &me->error));
    CHECK_EQUAL(log->count, last);
    for (size_t i = 0; i < log->count; i++) {
        const cairn_version_info *version = log->items[i];
        CHECK_EQUAL(version->iteration, last - i);
        CHECK_EQUAL(version->parent, i + 1 < log->count ? log->items[i + 1]->version : 0);
        CHECK(version->on_line && version->metrics[0].value == 1 / (double)(last - i));
    }
    cairn_free(log);
}

void check_history(test_rank *me, uint64_t last) {
    cairn_listing *trace = NULL;
    check_log(me, last);
    CHECK_OK(me, cairn_trace(me->store, "small", &trace, &me->error));
    CHECK_EQUAL(trace->count, last);
    for (size_t i = 0; i < trace->count; i++)
        CHECK(trace->items[i]->statistics->max == (double)(last - i));
    cairn_free(trace);
}

size_t count_versions(test_rank *me) {
    cairn_history *log = NULL;
    CHECK_OK(me, cairn_log(me->store, OPTIONS(cairn_log_options, .all = true), &log, &me->error));
    size_t count = log->count;
    cairn_free(log);
    return count;
}
