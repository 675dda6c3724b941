/* The stated limits at their edges, permissions, and names that try to be something else. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "support/cluster.h"

static char *letters(size_t length) {
    return memset(test_alloc(length + 1), 'n', length);
}

static void a_tensor_may_have_the_longest_name_and_the_most_axes(test_rank *me) {
    uint64_t shape[CAIRN_MAX_AXES];
    for (int axis = 0; axis < CAIRN_MAX_AXES; axis++) shape[axis] = axis % 8 ? 1 : 2;
    char *name = letters(CAIRN_MAX_NAME);
    char data[16] = "fifteen letters";
    cairn_shard *shard = OPTIONS(cairn_shard, .name = name, .dtype = CAIRN_U8,
                                 .ndim = CAIRN_MAX_AXES, .shape = shape, .data = data);
    CHECK_OK(me, cairn_state_add(me->state.handle, shard, &me->error));
    free(name);
    test_open(me, NULL);
    test_save(me, 1);
    memset(data, 0, sizeof data);
    test_open_node(me, 1 - me->rank, NULL);
    CHECK_OK(me, test_try_load(me, "latest", NULL, NULL));
    CHECK_STRING(data, "fifteen letters");
    check_verifies(me);
}

/* Each of these is at its limit, but for the one that `over` counts to, which is just past it. */
static cairn_status save_at_the_limits(test_rank *me, int over) {
    char *note = letters(CAIRN_MAX_TEXT + (over == 1));
    char *tag = letters(CAIRN_MAX_LABEL + (over == 2));
    char *label = letters(CAIRN_MAX_LABEL + (over == 3));
    size_t count = CAIRN_MAX_METRICS + (over == 4);
    test_text *names = test_alloc(count * sizeof *names);
    cairn_metric *metrics = test_alloc(count * sizeof *metrics);
    for (size_t i = 0; i < count; i++) {
        names[i] = test_format("metric%zu", i);
        metrics[i].name = i == 0 ? label : names[i].text;
    }
    cairn_status status = test_try_save(me, 1,
                                        OPTIONS(cairn_save_options, .note = note, .tag = tag,
                                                .metrics = metrics, .metric_count = count));
    void *blocks[] = {note, tag, label, names, metrics};
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    return status;
}

static void notes_tags_and_metrics_reach_their_limits_and_no_further(test_rank *me) {
    start_job(me, "01", NULL);
    for (int over = 1; over <= 4; over++)
        CHECK_ALL_FAIL(me, save_at_the_limits(me, over), CAIRN_INVALID, "");
    CHECK_EQUAL(count_files(".", ".chunks"), 0);
    CHECK_OK(me, save_at_the_limits(me, 0));

    start_job(me, "10", NULL);
    cairn_history *history = NULL;
    CHECK_OK(me, cairn_log(me->store, NULL, &history, &me->error));
    CHECK_EQUAL(strlen(history->items[0]->note), CAIRN_MAX_TEXT);
    CHECK_EQUAL(strlen(history->items[0]->tags.items[0]), CAIRN_MAX_LABEL);
    CHECK_EQUAL(history->items[0]->metric_count, CAIRN_MAX_METRICS);
    cairn_free(history);
}

static void a_rewrite_table_reaches_its_limit_and_no_further(test_rank *me) {
    start_job(me, "01", NULL);
    test_save(me, 1);
    char *comment = letters(CAIRN_MAX_TEXT + 1);
    comment[0] = '#';
    CHECK_ALL_FAIL(me, cairn_set_rules(me->store, comment, &me->error), CAIRN_INVALID, "");
    comment[CAIRN_MAX_TEXT] = '\0';
    CHECK_OK(me, cairn_set_rules(me->store, comment, &me->error));
    free(comment);
    start_job(me, "10", NULL);
    LOAD(me, "latest", 1);
}

/* One element is given of the largest tensor there may be. Nothing is sized by the rest. */
static void a_huge_shape_is_refused_without_being_believed(test_rank *me) {
    test_shard huge = test_whole("huge", CAIRN_U8, SHAPE(CAIRN_MAX_BYTES));
    start_job(me, "01", NULL);
    test_add(me, test_slice(huge, 0, (uint64_t)me->rank, 1));
    CHECK_ALL_FAIL(me, test_try_save(me, 1, NULL), CAIRN_INVALID, "huge");
}

static void a_version_may_refer_to_more_segments_than_there_are_descriptors(test_rank *me) {
    enum { TENSORS = 100 };
    test_open(me, NULL);
    for (int i = 0; i < TENSORS; i++)
        test_add(me, test_whole(test_format("layer%d", i).text, CAIRN_F32, SHAPE(8)));
    test_save(me, 1);
    for (int i = 0; i < TENSORS; i++) {
        test_shard_fill(me->state.shards[i], 2);
        CHECK_OK(me, cairn_save(me->store, 2, me->state.handle, NULL, &me->error));
    }
    CHECK(count_files(".", ".chunks") > TENSORS);

    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){96, usual.rlim_max}) == 0);
    test_open(me, NULL);
    LOAD(me, "latest", 2);
    test_save(me, 2);
    check_verifies(me);
    CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0);
}

static mode_t mode_of(const char *path) {
    struct stat facts;
    CHECK(stat(path, &facts) == 0);
    return facts.st_mode & 0777;
}

static void check_modes(const char *path, mode_t mask) {
    CHECK_EQUAL(mode_of(path), 0777 & ~mask);
    test_files files = test_list_files(path);
    CHECK(files.count > 0);
    for (size_t i = 0; i < files.count; i++) {
        test_context("%s", files.items[i].path.text);
        CHECK_EQUAL(mode_of(files.items[i].path.text), 0666 & ~mask);
    }
    free(files.items);
}

static void files_are_created_under_the_umask(test_rank *me) {
    static const mode_t masks[] = {0002, 0077};
    mode_t usual = me->rank == 0 ? umask(0) : 0;
    test_add_rows(me, WEIGHTS);
    for (size_t i = 0; i < COUNT(masks); i++) {
        BETWEEN_CALLS(me, umask(masks[i]));
        test_text top = test_format("run%zu", i);
        test_open_at(me, test_format("%s/node%d", top.text, me->rank).text, NULL);
        test_save(me, 1);
        CHECK_OK(me, cairn_archive(me->store, NULL, test_format("%s/archive", top.text).text,
                                   &me->error));
        test_barrier(me); /* Until rank 0 has given up its lease on the archive. */
        check_modes(top.text, masks[i]);
    }
    BETWEEN_CALLS(me, umask(usual));
}

static void check_printable(const char *text) {
    for (const char *at = text; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == '\x7f') FAIL("a control character in: %s", text);
    }
    CHECK(!strstr(text, "\xc2\x9b"));
}

static void a_name_becomes_neither_a_path_nor_a_command_to_the_terminal(test_rank *me) {
    test_shard odd = test_whole("../escape\x1b]0;title\a\r\n\x7f\xc2\x9b", CAIRN_F32, SHAPE(2048));
    test_open_at(me, "runs/node", OPTIONS(cairn_options, .domain = "host\x1b[2J"));
    test_add(me, odd);
    test_save(me, 1);
    test_save(me, 2);
    CHECK_EQUAL(count_files(".", ""), count_files("runs/node", ""));
    rot_shard(".", odd, 2);

    cairn_health *health = find_faults(me, NULL);
    check_printable(me->error.message);
    CHECK_STRING(fault_of_kind(health, CAIRN_FAULT_DAMAGED)->tensor, odd.name);
    for (size_t i = 0; i < health->count; i++) check_printable(health->items[i]->message);
    cairn_free(health);

    cairn_report *report = NULL;
    CHECK_OK(me, test_try_load(me, "latest", NULL, &report));
    CHECK_CONTAINS(report->fallback, "escape");
    check_printable(report->fallback);
    cairn_free(report);
    const char *warning = cairn_next_warning(me->store);
    CHECK(warning != NULL);
    for (; warning; warning = cairn_next_warning(me->store)) check_printable(warning);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST_ON(2, a_tensor_may_have_the_longest_name_and_the_most_axes),
        TEST_ON(2, notes_tags_and_metrics_reach_their_limits_and_no_further),
        TEST_ON(2, a_rewrite_table_reaches_its_limit_and_no_further),
        TEST_ON(2, a_huge_shape_is_refused_without_being_believed),
        TEST_ON(1, a_version_may_refer_to_more_segments_than_there_are_descriptors),
        TEST_ON(2, files_are_created_under_the_umask),
        TEST_ON(1, a_name_becomes_neither_a_path_nor_a_command_to_the_terminal),
    };
    return TEST_MAIN(tests, argc, argv);
}
