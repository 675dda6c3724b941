#include "archive/allocations/run.h"

#include <inttypes.h>
#include <string.h>

#include "support/check.h"

static const char *const action_names[] = {
    [DO_OPEN] = "open",         [DO_LOAD] = "load",
    [DO_PEEK] = "peek",         [DO_SAVE] = "save",
    [DO_LIST] = "list",         [DO_SAVE_ASYNC] = "save in the background",
    [DO_ROLLBACK] = "rollback", [DO_MOVE_HEAD] = "shell rollback",
    [DO_WAIT] = "wait",         [DO_ARCHIVE_NOW] = "archive now",
    [DO_CLOSE] = "close"};

static bool succeeded(const struct reply *reply) {
    return reply->ending == REPLY_DONE && reply->error.status == CAIRN_OK;
}

static bool warned(const struct reply *reply) {
    return reply->warning[0] != '\0';
}

/* On a busy machine a job's short wait for the archive can run out, which to it is an outage. */
static bool was_slow(const struct allocation *allocation, const struct reply *reply) {
    return reply->seconds >= allocation->setup.timeout / 4;
}

static void trace_reply(const struct run *run, const struct allocation *allocation) {
    const struct command *command = &allocation->command;
    const struct reply *reply = &run->reply;
    const char *outcome = reply->ending == REPLY_KILLED   ? "killed"
                          : reply->ending == REPLY_PAUSED ? "paused"
                                                          : cairn_status_name(reply->error.status);
    int generation = reply->generation != 0 ? reply->generation : command->generation;
    (void)fprintf(run->trace, "  job %d: %s", allocation->number, action_names[command->action]);
    if (generation != 0) (void)fprintf(run->trace, " %d", generation);
    (void)fprintf(run->trace, ": %s%s %s%s%s\n", outcome,
                  was_slow(allocation, reply) ? " (slow)" : "", reply->error.message,
                  warned(reply) ? " warning: " : "", reply->warning);
}

void run_set_archive(struct run *run, enum archive_state state) {
    static const char *const names[] = {"up", "failing", "missing"};
    if (state == archive_state()) return;
    (void)fprintf(run->trace, "the archive is %s\n", names[state]);
    archive_set_state(state);
    for (int i = 0; i < MAX_ALLOCATIONS; i++) run->allocations[i].disturbed = true;
}

void run_kill(struct run *run, struct allocation *allocation) {
    if (is_live(allocation)) (void)fprintf(run->trace, "  job %d: ends\n", allocation->number);
    job_kill(&allocation->job);
}

/* ---- The archive alone ----------------------------------------------------------------------- */

static struct allocation *free_allocation(struct run *run) {
    for (int i = 0; i < MAX_ALLOCATIONS; i++) {
        if (!is_live(&run->allocations[i])) return &run->allocations[i];
    }
    FAIL("too many jobs at once");
}

static bool any_job_is_running(const struct run *run) {
    bool found = false;
    for (int i = 0; i < MAX_ALLOCATIONS; i++) found |= is_running(&run->allocations[i]);
    return found;
}

/* Returns the generation of "latest", or 0 if there is none to load. */
static int read_archive(struct run *run) {
    struct driven_job *job = &free_allocation(run)->job;
    struct reply *reply = &run->reply;
    job_launch(job, &(struct job_setup){.is_tool = true});
    job_command(job, &(struct command){.action = DO_OPEN}, reply);
    if (!succeeded(reply)) FAIL("cannot open the archive: %s", reply->error.message);
    job_command(job, &(struct command){DO_LOAD, .selector = "latest"}, reply);
    int latest = reply->generation;
    if (succeeded(reply)) {
        oracle_check_identity(&run->oracle, latest, reply->id);
    } else {
        (void)fprintf(run->trace, "the archive alone: %s\n", reply->error.message);
    }
    job_command(job, &(struct command){.action = DO_LIST}, reply);
    if (!succeeded(reply)) FAIL("cannot list the archive: %s", reply->error.message);
    job_kill(job);
    return latest;
}

void run_check_archive(struct run *run) {
    bool may_change = any_job_is_running(run);
    int latest = read_archive(run);
    /* A job's background thread may have changed the archive between the load and the listing. */
    for (int before = -1; may_change && latest != before;) {
        before = latest;
        latest = read_archive(run);
    }
    (void)fprintf(run->trace, "the archive (* head, + data):");
    for (size_t i = 0; i < run->reply.count; i++) {
        const struct listed *version = &run->reply.versions[i];
        if (!version->on_line && !version->archived) continue;
        (void)fprintf(run->trace, version->on_line ? " %d%s%s" : " (%d%s%s)", version->generation,
                      version->is_head ? "*" : "", version->archived ? "+" : "");
    }
    (void)fputc('\n', run->trace);
    oracle_check_archive(&run->oracle, &run->reply, latest);
}

/* ---- Steps ----------------------------------------------------------------------------------- */

static bool is_save(enum action action) {
    return action == DO_SAVE || action == DO_SAVE_ASYNC;
}

static bool is_rollback(enum action action) {
    return action == DO_ROLLBACK || action == DO_MOVE_HEAD;
}

static void open_decision(struct run *run, struct allocation *allocation, int target,
                          bool rollback) {
    allocation->decision = oracle_open_decision(&run->oracle, target, rollback);
    allocation->confirmed = false;
    allocation->fence = UNFENCED;
    for (int i = 0; i < MAX_ALLOCATIONS; i++) {
        if (&run->allocations[i] != allocation) run->allocations[i].disturbed = true;
    }
}

static void confirm(struct run *run, struct allocation *allocation, enum event event) {
    oracle_confirm(&run->oracle, allocation->decision);
    allocation->confirmed = true;
    run->events[event]++;
}

/* Promise: a job learns that another writer has taken over, at the latest when it has waited for
 * one save to reach the archive and tries the next. */
static void check_fencing(const struct run *run, struct allocation *allocation) {
    enum action action = allocation->command.action;
    if (!allocation->confirmed || run->oracle.last_confirmed == allocation->decision) return;
    if (action == DO_SAVE && allocation->fence == HAS_SEEN_FENCE) {
        FAIL("job %d goes on saving after another writer took over", allocation->number);
    }
    if (action == DO_SAVE) allocation->fence = SAVED_WHILE_FENCED;
    if (action == DO_WAIT && allocation->fence == SAVED_WHILE_FENCED) {
        allocation->fence = HAS_SEEN_FENCE;
    }
}

static void check_version(struct run *run, const struct command *command) {
    const struct reply *reply = &run->reply;
    oracle_check_identity(&run->oracle, reply->generation, reply->id);
    CHECK_EQUAL(reply->iteration, run->oracle.versions[reply->generation].iteration);
    if (command->generation != 0) CHECK_EQUAL(reply->generation, command->generation);
}

/* `decides` if the step opened a decision, and nothing else has happened since. */
static void record_success(struct run *run, struct allocation *allocation, bool decides) {
    const struct command *command = &allocation->command;
    enum action action = command->action;
    if (run->reply.generation != 0) check_version(run, command);
    if (action == DO_LOAD) allocation->head = run->reply.generation;
    if (is_save(action) || is_rollback(action)) allocation->head = command->generation;
    /* With nothing in its way a decision must reach the archive, whatever else it warns of. */
    bool sees_archive = allocation->setup.has_archive || allocation->nodes == 0;
    if (decides && (!warned(&run->reply) || (sees_archive && !allocation->disturbed))) {
        /* A job that starts afresh has no version to name as the archive's head. */
        bool has_parent = run->oracle.versions[command->generation].parent != 0;
        if (action == DO_SAVE && has_parent) confirm(run, allocation, EVENT_CONFIRMED_FIRST_SAVE);
        if (action == DO_ROLLBACK) confirm(run, allocation, EVENT_CONFIRMED_ROLLBACK);
        if (action == DO_MOVE_HEAD) confirm(run, allocation, EVENT_CONFIRMED_SHELL_ROLLBACK);
    }
    if (!oracle_is_current(&run->oracle, allocation->decision)) return;
    if (action == DO_SAVE) oracle_saved(&run->oracle, allocation->head, allocation->nodes);
    if (action == DO_WAIT || action == DO_ARCHIVE_NOW || action == DO_CLOSE) {
        bool saved_last = allocation->head == run->oracle.last_save;
        bool with_data =
            action == DO_ARCHIVE_NOW || (saved_last && allocation->setup.archive_every == 1);
        oracle_archived(&run->oracle, allocation->head, with_data);
    }
}

/* Promise: a call fails only for a reason. run_start() judges opening and loading. */
static void check_failure(struct run *run, const struct allocation *allocation) {
    const cairn_error *error = &run->reply.error;
    enum action action = allocation->command.action;
    run->events[EVENT_CONFLICT] += error->status == CAIRN_CONFLICT;
    if (allocation->disturbed || action == DO_OPEN || action == DO_LOAD) return;
    /* The version may be only on nodes that the job lacks, or may have been pruned just now. */
    bool selects = is_rollback(action) || action == DO_PEEK;
    bool must_exist = run->oracle.versions[allocation->command.generation].archived &&
                      allocation->setup.has_archive && allocation->setup.archive_keep_last == 0;
    if (selects && (!must_exist || allocation->setup.is_tool)) return;
    if (action == DO_ARCHIVE_NOW && allocation->head == 0) return;
    FAIL("job %d failed for no reason: %s", allocation->number, error->message);
}

static void take_reply(struct run *run, struct allocation *allocation, bool decides) {
    const struct reply *reply = &run->reply;
    enum action action = allocation->command.action;
    if (action != DO_LIST || !succeeded(reply)) trace_reply(run, allocation);
    allocation->paused = reply->ending == REPLY_PAUSED;
    allocation->disturbed |= allocation->paused || was_slow(allocation, reply);
    run->events[EVENT_KILL_IN_A_CALL] += reply->ending == REPLY_KILLED;
    if (reply->ending != REPLY_DONE) return;
    if (succeeded(reply)) {
        record_success(run, allocation, decides);
    } else {
        check_failure(run, allocation);
    }
    bool starts_afresh = action == DO_LOAD && reply->error.status == CAIRN_EMPTY;
    if (action == DO_CLOSE || !(succeeded(reply) || starts_afresh)) job_kill(&allocation->job);
}

void run_step(struct run *run, struct allocation *allocation, enum action action,
              const struct listed *version) {
    if (!is_running(allocation)) return;
    struct command *command = &allocation->command;
    *command = (struct command){action, .selector = "latest", .fault = allocation->fault};
    allocation->fault = (struct fault){0};
    if (version != NULL) {
        command->generation = version->generation;
        /* Another writer's versions can take the numbers that this job has listed. */
        test_text selector = allocation->disturbed ? test_format("id:%s", version->id)
                                                   : test_format("@%" PRIu64, version->number);
        memcpy(command->selector, selector.text, sizeof command->selector);
    }
    bool decides = is_rollback(action) || (is_save(action) && allocation->decision == 0);
    if (decides) {
        int target = is_rollback(action) ? command->generation : allocation->head;
        open_decision(run, allocation, target, is_rollback(action));
    }
    if (is_save(action)) {
        command->generation = oracle_add_version(&run->oracle, allocation->head);
        command->iteration = run->oracle.versions[command->generation].iteration;
    }
    job_command(&allocation->job, command, &run->reply);
    take_reply(run, allocation, decides);
    if (succeeded(&run->reply)) check_fencing(run, allocation);
}

void run_wake(struct run *run, struct allocation *allocation) {
    if (!is_live(allocation) || !allocation->paused) return;
    run->events[EVENT_LATE_WAKE]++;
    /* A rollback names its target outright, so it may still take effect after later decisions. */
    if (is_rollback(allocation->command.action)) {
        open_decision(run, allocation, allocation->command.generation, true);
    }
    for (int i = 0; i < MAX_ALLOCATIONS; i++) run->allocations[i].disturbed = true;
    job_wake(&allocation->job, &run->reply);
    take_reply(run, allocation, false);
}

/* ---- Starting -------------------------------------------------------------------------------- */

struct allocation *run_open(struct run *run, const struct job_setup *setup) {
    struct allocation *allocation = free_allocation(run);
    *allocation = (struct allocation){.number = (int)++run->events[EVENT_ALLOCATION],
                                      .setup = *setup,
                                      .nodes = set_of(setup->nodes),
                                      .disturbed = archive_state() != ARCHIVE_UP};
    for (int i = 0; i < MAX_ALLOCATIONS; i++)
        allocation->disturbed |= is_live(&run->allocations[i]);
    (void)fprintf(run->trace, "job %d: %s on nodes \"%s\"%s\n", allocation->number,
                  setup->is_tool ? "operator" : "trainer", setup->nodes,
                  setup->has_archive ? " with the archive" : "");
    job_launch(&allocation->job, setup);
    run_step(run, allocation, DO_OPEN, NULL);
    return allocation;
}

/* The promise that this outcome of a start breaks, or NULL. */
static const char *judge_start(const struct run *run, const struct allocation *allocation,
                               bool said_so) {
    const struct oracle *oracle = &run->oracle;
    const struct reply *reply = &run->reply;
    if (succeeded(reply)) return oracle_judge_start(oracle, allocation->nodes, reply->generation);
    const char *broken = oracle_judge_start(oracle, allocation->nodes, 0);
    if (reply->error.status != CAIRN_EMPTY) {
        return broken == NULL && oracle_may_lack_data(oracle) ? NULL : "it failed";
    }
    if (broken == NULL && oracle->owed_head != 0 && !said_so) return "it lost versions in silence";
    return broken;
}

struct allocation *run_start(struct run *run, const struct job_setup *setup) {
    const struct reply *reply = &run->reply;
    bool outage = archive_state() != ARCHIVE_UP;
    if (!outage) run_check_archive(run);
    struct allocation *allocation = run_open(run, setup);
    bool said_so = warned(reply);
    bool slow = was_slow(allocation, reply);
    run_step(run, allocation, DO_LOAD, NULL);
    said_so |= warned(reply) || !is_live(allocation);
    slow |= was_slow(allocation, reply);

    if (outage) {
        run->events[EVENT_START_IN_OUTAGE]++;
        if (!said_so)
            FAIL("job %d started during an outage and did not say so", allocation->number);
        if (reply->error.status == CAIRN_EMPTY && run->oracle.archive_latest != 0) {
            FAIL("job %d took an outage for a new run", allocation->number);
        }
        return allocation;
    }
    const char *broken = judge_start(run, allocation, said_so);
    if (broken != NULL && !(slow && said_so)) {
        FAIL("the start of job %d is wrong: %s", allocation->number, broken);
    }
    run->events[broken == NULL ? EVENT_CHECKED_RESUME : EVENT_EXCUSED_START]++;
    return allocation;
}
