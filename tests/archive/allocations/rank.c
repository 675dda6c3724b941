#include "archive/allocations/rank.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "archive/allocations/archive.h"
#include "support/shards.h"

/* The name of a value and of a metric, both of which hold the generation. */
#define GENERATION_NAME "generation"

struct rank {
    const struct job_setup *setup;
    struct sockets *sockets;
    cairn_store *store;
    test_state state;
    const test_shard *frozen; /* Equal in all generations, so that versions share segments. */
    struct command command;
    struct reply *reply;
};

static uint64_t contents_for(const struct rank *me, const test_shard *shard, int generation) {
    return shard == me->frozen && generation != TEST_BLANK ? 1 : (uint64_t)generation;
}

static void fill(const struct rank *me, int generation) {
    for (size_t i = 0; i < me->state.count; i++) {
        test_shard_fill(me->state.shards[i], contents_for(me, me->state.shards[i], generation));
    }
    const cairn_value *value = OPTIONS(cairn_value, .name = GENERATION_NAME, .data = &generation,
                                       .length = sizeof generation);
    CHECK(cairn_state_set_value(me->state.handle, value, NULL) == CAIRN_OK);
}

/* The generation that the state holds. Every byte must be of that one. */
static int generation_held(const struct rank *me) {
    int generation = 0;
    cairn_value value = {.size = sizeof value};
    CHECK(cairn_state_get_value(me->state.handle, GENERATION_NAME, &value, NULL) == CAIRN_OK);
    CHECK_EQUAL(value.length, sizeof generation);
    memcpy(&generation, value.data, sizeof generation);
    for (size_t i = 0; i < me->state.count; i++) {
        const test_shard *shard = me->state.shards[i];
        if (!test_shard_holds(shard, contents_for(me, shard, generation))) {
            FAIL("\"%s\" does not hold the bytes of generation %d", shard->name, generation);
        }
    }
    return generation;
}

static void add_rows(struct rank *me) {
    int rank = me->sockets->rank;
    int ranks = me->sockets->ranks;
    test_shard weights = test_whole("weights", CAIRN_F32, SHAPE(12, 64));
    test_shard frozen = test_whole("frozen", CAIRN_BF16, SHAPE(36, 256));
    test_state_reset(&me->state);
    test_state_add(&me->state, test_split(weights, 0, rank, ranks));
    me->frozen = test_state_add(&me->state, test_split(frozen, 0, rank, ranks));
}

static cairn_status open_store(struct rank *me, cairn_error *error) {
    const struct job_setup *setup = me->setup;
    test_text path = setup->nodes[0] != '\0' ? node_directory(setup->nodes[me->sockets->rank])
                                             : test_format("%s", archive_address());
    cairn_retention on_nodes = {.size = sizeof on_nodes, .keep_last = setup->keep_last};
    cairn_retention archived = {.size = sizeof archived, .keep_last = setup->archive_keep_last};
    cairn_options options = {.size = sizeof options,
                             .domain = path.text,
                             .retention = on_nodes.keep_last > 0 ? &on_nodes : NULL,
                             .archive = setup->has_archive ? archive_address() : NULL,
                             .archive_every = setup->archive_every,
                             .archive_retention = archived.keep_last > 0 ? &archived : NULL,
                             .timeout = setup->timeout,
                             .threads = 1,
                             .whole_store = setup->is_tool};
    cairn_group group = sockets_group(me->sockets);
    add_rows(me);
    return cairn_open_group(&group, path.text, &options, &me->store, error);
}

static cairn_status load(struct rank *me, cairn_error *error) {
    const struct command *command = &me->command;
    const cairn_load_options *options =
        OPTIONS(cairn_load_options, .peek = command->action == DO_PEEK);
    cairn_report *report = NULL;
    fill(me, TEST_BLANK);
    cairn_status status = (command->action == DO_ROLLBACK ? cairn_rollback : cairn_load)(
        me->store, command->selector, me->state.handle, options, &report, error);
    if (status != CAIRN_OK) return status;
    me->reply->generation = generation_held(me);
    me->reply->iteration = report->iteration;
    (void)snprintf(me->reply->id, ID_SIZE, "%s", report->id);
    cairn_free(report);
    return CAIRN_OK;
}

static cairn_status save(struct rank *me, cairn_error *error) {
    const struct command *command = &me->command;
    const cairn_metric metric = {GENERATION_NAME, command->generation};
    const cairn_save_options *options =
        OPTIONS(cairn_save_options, .metrics = &metric, .metric_count = 1);
    fill(me, command->generation);
    if (command->action == DO_SAVE_ASYNC) {
        return cairn_save_async(me->store, command->iteration, me->state.handle, options, error);
    }
    cairn_version_info *version = NULL;
    cairn_status status =
        cairn_save(me->store, command->iteration, me->state.handle, options, error);
    if (status != CAIRN_OK) return status;
    CHECK(cairn_last_saved(me->store, &version, NULL) == CAIRN_OK);
    me->reply->generation = command->generation;
    me->reply->iteration = version->iteration;
    (void)snprintf(me->reply->id, ID_SIZE, "%s", version->id);
    cairn_free(version);
    return CAIRN_OK;
}

static cairn_status list(struct rank *me, cairn_error *error) {
    cairn_history *history = NULL;
    cairn_status status =
        cairn_log(me->store, OPTIONS(cairn_log_options, .all = true), &history, error);
    if (status != CAIRN_OK) return status;
    CHECK(history->count <= MAX_GENERATIONS);
    for (size_t i = 0; i < history->count; i++) {
        const cairn_version_info *version = history->items[i];
        struct listed *listed = &me->reply->versions[me->reply->count++];
        CHECK_EQUAL(version->metric_count, 1);
        *listed = (struct listed){.generation = (int)version->metrics[0].value,
                                  .number = version->version,
                                  .is_head = version->is_head,
                                  .on_line = version->on_line,
                                  .on_nodes = version->on_nodes,
                                  .archived = version->archived};
        (void)snprintf(listed->id, ID_SIZE, "%s", version->id);
    }
    cairn_free(history);
    return CAIRN_OK;
}

static cairn_status act(struct rank *me, cairn_error *error) {
    switch (me->command.action) {
    case DO_OPEN:
        return open_store(me, error);
    case DO_LOAD:
    case DO_PEEK:
    case DO_ROLLBACK:
        return load(me, error);
    case DO_SAVE:
    case DO_SAVE_ASYNC:
        return save(me, error);
    case DO_MOVE_HEAD:
        return cairn_rollback(me->store, me->command.selector, NULL, NULL, NULL, error);
    case DO_WAIT:
        return cairn_wait(me->store, error);
    case DO_ARCHIVE_NOW:
        return cairn_archive_now(me->store, error);
    case DO_LIST:
        return list(me, error);
    case DO_CLOSE:
        return cairn_close(me->store, error);
    }
    FAIL("no such action");
}

static void run_command(void *argument) {
    struct rank *me = argument;
    struct reply *reply = me->reply;
    memset(reply, 0, offsetof(struct reply, versions));
    reply->error.status = act(me, &reply->error);
    if (me->store == NULL || me->command.action == DO_CLOSE) return;
    for (const char *text; (text = cairn_next_warning(me->store)) != NULL;) {
        if (reply->warning[0] != '\0') continue;
        (void)snprintf(reply->warning, sizeof reply->warning, "%s", text);
    }
}

_Noreturn void rank_serve(const struct job_setup *setup, struct sockets *sockets, int channel,
                          struct rank_reply *shared) {
    static struct tally calls;
    struct rank me = {.setup = setup, .sockets = sockets, .reply = &shared->reply};
    while (read(channel, &me.command, sizeof me.command) == sizeof me.command) {
        if (me.command.fault.kind != FAULT_NONE && me.command.fault.rank == sockets->rank) {
            fault_plan(&me.command.fault, &calls);
            fault_watch(true);
        }
        test_catch(run_command, &me, &shared->checks);
        if (write(channel, "", 1) != 1) break;
    }
    _exit(1);
}
