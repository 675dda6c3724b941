#include "faults/harness/nodes.h"

#include <stdlib.h>
#include <string.h>

int nodes_enter(void **unused) {
    (void)unused;
    test_context("%s", "");
    test_scratch_enter(false);
    return 0;
}

int nodes_leave(void **unused) {
    (void)unused;
    test_scratch_leave();
    return 0;
}

bool long_tier(void) {
    return getenv("CAIRN_TEST_LONG") != NULL;
}

struct contents contents_of(const struct job *like, bool degraded) {
    struct job job = {
        .nodes = like->nodes,
        .columns = like->columns,
        .steps = {RESUME, STEP(SURVEY, .spared = true), STEP(VERIFY, .spared = true)}};
    struct result result = job_run(&job);
    const struct outcome *load = &result.steps[0];
    const struct outcome *survey = &result.steps[1];
    const struct outcome *verify = &result.steps[2];
    /* An archive that lists versions but has none whole refuses, lest a job start afresh on it. */
    bool is_bare_archive = strstr(result.error.message, "line has been archived") != NULL;
    if (load->error.status == CAIRN_EMPTY || is_bare_archive) return (struct contents){0};
    if (!succeeded(load)) FAIL("no resume: %s", result.error.message);
    if (load->fell_back) FAIL("fell back: %s", load->report);
    if (!succeeded(survey) || survey->unreadable) FAIL("a version is lost: %s", survey->report);
    if (!succeeded(verify) && !(degraded && verify->error.status == CAIRN_DAMAGED))
        FAIL("%s\n%s", verify->error.message, verify->report);
    CHECK_EQUAL(verify->faults[CAIRN_FAULT_LOST], 0);
    return (struct contents){load->generation, survey->readable};
}

void check_carries_on(const struct job *like, uint64_t generation) {
    /* Without references, each rank leaves exactly one segment. */
    struct job job = {.nodes = like->nodes,
                      .columns = like->columns,
                      .options = {.reuse = CAIRN_REUSE_NEVER},
                      .keep_last = 1,
                      .steps = {SAVE(generation), STEP(VERIFY), STEP(SURVEY)}};
    struct result result = job_succeed(&job);
    CHECK_EQUAL(result.steps[2].readable, GENERATION(generation));

    size_t directories = 0;
    size_t segments = 0;
    for (const char *node = job.nodes; *node; node++) {
        if (strchr(job.nodes, *node) != node) continue;
        test_text path = node_path(*node);
        directories++;
        segments += count_files(path.text, ".chunks");
        CHECK_EQUAL(count_files(path.text, ".tmp"), 0);
        CHECK_BETWEEN(count_files(path.text, ".table"), 1, result.steps[0].version);
    }
    CHECK_EQUAL(segments, strlen(job.nodes) * (directories > 1 ? 2 : 1));
}

long count_calls(struct job job, enum fault_kind kind, int rank) {
    job.fault = (struct fault){.kind = kind, .rank = rank};
    snapshot(NODES, "before");
    long calls = job_succeed(&job).tally.calls;
    snapshot("before", NODES);
    return calls;
}
