#include "faults/harness/trainer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "faults/harness/fault.h"
#include "faults/harness/journal.h"
#include "support/check.h"
#include "support/scratch.h"

#define FROZEN_GENERATION 1
#define VALUE_NAME "generation"

static void set_generation(const struct trainer *trainer, uint64_t generation) {
    bool before = fault_ignore_thread(true);
    cairn_value *value =
        OPTIONS(cairn_value, .name = VALUE_NAME, .data = &generation, .length = sizeof generation);
    CHECK(cairn_state_set_value(trainer->state.handle, value, NULL) == CAIRN_OK);
    fault_ignore_thread(before);
}

static uint64_t get_generation(const struct trainer *trainer) {
    cairn_value value = {.size = sizeof value};
    uint64_t generation = 0;
    CHECK(cairn_state_get_value(trainer->state.handle, VALUE_NAME, &value, NULL) == CAIRN_OK);
    CHECK_EQUAL(value.length, sizeof generation);
    memcpy(&generation, value.data, sizeof generation);
    return generation;
}

bool trainer_drifts = true;

void trainer_prepare(struct trainer *trainer, int rank, int ranks, uint64_t columns) {
    if (columns == 0) columns = 256;
    test_state *state = &trainer->state;
    trainer->rank = rank;
    test_state_reset(state);
    test_shard weights = test_whole("weights", CAIRN_F32, SHAPE(12, columns));
    if (trainer_drifts) weights = test_drifting(weights);
    test_shard frozen = test_whole("frozen", CAIRN_BF16, SHAPE(36, columns));
    test_state_add(state, test_split(weights, 0, rank, ranks));
    trainer->frozen = test_state_add(state, test_split(frozen, 0, rank, ranks));
    test_state_add(state, test_whole("bias", CAIRN_F32, SHAPE(12)));
    set_generation(trainer, TEST_BLANK);
}

static uint64_t generation_for(const struct trainer *trainer, const test_shard *shard,
                               uint64_t generation) {
    return shard == trainer->frozen && generation != TEST_BLANK ? FROZEN_GENERATION : generation;
}

static void fill(const struct trainer *trainer, uint64_t generation) {
    for (size_t i = 0; i < trainer->state.count; i++) {
        const test_shard *shard = trainer->state.shards[i];
        test_shard_fill(shard, generation_for(trainer, shard, generation));
    }
    set_generation(trainer, generation);
}

static void check_holds(const struct trainer *trainer, uint64_t generation) {
    CHECK_EQUAL(get_generation(trainer), generation);
    for (size_t i = 0; i < trainer->state.count; i++) {
        const test_shard *shard = trainer->state.shards[i];
        if (!test_shard_holds(shard, generation_for(trainer, shard, generation)))
            FAIL("wrong bytes in \"%s\" for generation %" PRIu64, shard->name, generation);
    }
}

static void report_line(struct outcome *outcome, const char *line) {
    size_t used = strlen(outcome->report);
    (void)snprintf(outcome->report + used, sizeof outcome->report - used, "%s\n", line);
}

static uint64_t head_of(cairn_store *store) {
    bool before = fault_ignore_thread(true);
    cairn_store_info *info = NULL;
    CHECK(cairn_describe(store, &info, NULL) == CAIRN_OK);
    uint64_t head = info->head;
    cairn_free(info);
    fault_ignore_thread(before);
    return head;
}

static cairn_status save(struct trainer *trainer, const struct step *step,
                         struct outcome *outcome) {
    cairn_metric loss = {"loss", 1.0 / (double)step->generation};
    cairn_save_options *options = OPTIONS(cairn_save_options, .metrics = &loss, .metric_count = 1);
    fill(trainer, step->generation);
    cairn_status status = (step->verb == STEP_SAVE ? cairn_save : cairn_save_async)(
        trainer->store, iteration_of(step->generation), trainer->state.handle, options,
        &outcome->error);
    if (status == CAIRN_OK && step->verb == STEP_SAVE_ASYNC) {
        fill(trainer, TEST_BLANK);
        status = cairn_wait(trainer->store, &outcome->error);
    }
    if (status == CAIRN_OK) outcome->version = head_of(trainer->store);
    return status;
}

static cairn_status load(struct trainer *trainer, const struct step *step,
                         struct outcome *outcome) {
    cairn_load_options *options = OPTIONS(cairn_load_options, .peek = step->verb == STEP_SURVEY);
    cairn_report *report = NULL;
    fill(trainer, TEST_BLANK);
    cairn_status status = (step->verb == STEP_ROLLBACK ? cairn_rollback : cairn_load)(
        trainer->store, step->selector, trainer->state.handle, options, &report, &outcome->error);
    if (status != CAIRN_OK) {
        CHECK(report == NULL);
        if (!outcome->error.buffers_changed) check_holds(trainer, TEST_BLANK);
        return status;
    }
    outcome->generation = get_generation(trainer);
    outcome->version = report->version;
    outcome->fell_back = report->fallback != NULL;
    outcome->from_archive = report->from_archive;
    CHECK(outcome->generation != TEST_BLANK);
    CHECK_EQUAL(report->iteration, iteration_of(outcome->generation));
    if (step->generation) CHECK_EQUAL(outcome->generation, step->generation);
    check_holds(trainer, outcome->generation);
    cairn_free(report);
    return CAIRN_OK;
}

static cairn_status survey(struct trainer *trainer, struct outcome *outcome) {
    cairn_history *history = NULL;
    cairn_status status = cairn_log(trainer->store, OPTIONS(cairn_log_options, .all = true),
                                    &history, &outcome->error);
    if (status != CAIRN_OK) return status;
    for (size_t i = 0; i < history->count; i++) {
        if (!history->items[i]->has_data) continue;
        test_text selector = test_format("@%" PRIu64, history->items[i]->version);
        struct step peek = {.verb = STEP_SURVEY, .selector = selector.text};
        struct outcome seen = {0};
        if (load(trainer, &peek, &seen) == CAIRN_OK) {
            CHECK_EQUAL(seen.version, history->items[i]->version);
            outcome->readable |= GENERATION(seen.generation);
        } else {
            outcome->unreadable++;
            report_line(outcome, seen.error.message);
        }
    }
    cairn_free(history);
    return CAIRN_OK;
}

static cairn_status examine(struct trainer *trainer, const struct step *step,
                            struct outcome *outcome) {
    cairn_health *health = NULL;
    cairn_status status = (step->verb == STEP_REPAIR ? cairn_repair : cairn_verify)(
        trainer->store, step->word, &health, &outcome->error);
    if (status == CAIRN_OK) CHECK(health != NULL && health->count == 0);
    for (size_t i = 0; health && i < health->count; i++) {
        outcome->faults[health->items[i]->kind]++;
        report_line(outcome, health->items[i]->message);
    }
    cairn_free(health);
    return status;
}

static cairn_status prune(struct trainer *trainer, const struct step *step, cairn_error *error) {
    cairn_retention retention = {.size = sizeof retention, .keep_last = step->keep};
    cairn_verdicts *verdicts = NULL;
    cairn_status status = cairn_prune(
        trainer->store, OPTIONS(cairn_prune_options, .retention = &retention), &verdicts, error);
    cairn_free(verdicts);
    return status;
}

static cairn_status dispatch(struct trainer *trainer, const struct step *step,
                             struct outcome *outcome) {
    cairn_error *error = &outcome->error;
    switch (step->verb) {
    case STEP_SAVE:
    case STEP_SAVE_ASYNC:
        return save(trainer, step, outcome);
    case STEP_LOAD:
    case STEP_ROLLBACK:
        return load(trainer, step, outcome);
    case STEP_MOVE_HEAD:
        return cairn_rollback(trainer->store, step->selector, NULL, NULL, NULL, error);
    case STEP_TAG:
        return cairn_tag(trainer->store, step->selector, step->word, true, error);
    case STEP_PRUNE:
        return prune(trainer, step, error);
    case STEP_SURVEY:
        return survey(trainer, outcome);
    case STEP_VERIFY:
    case STEP_REPAIR:
        return examine(trainer, step, outcome);
    case STEP_ARCHIVE:
        return cairn_archive(trainer->store, step->selector, step->word, error);
    case STEP_END:
        break;
    }
    FAIL("no such step");
}

void trainer_step(struct trainer *trainer, const struct step *step, struct outcome *outcome) {
    bool moves_head = step->generation != 0 && step->verb != STEP_LOAD;
    if (moves_head) journal_mark(ENTRY_BEGUN, step->generation);
    cairn_status status = dispatch(trainer, step, outcome);
    if (moves_head && status == CAIRN_OK) journal_mark(ENTRY_DONE, step->generation);

    if (status != CAIRN_OK) CHECK(outcome->error.status == status && outcome->error.message[0]);
    outcome->error.status = status;
    outcome->ran = true;
    bool reported = outcome->report[0] != '\0';
    for (const char *warning = NULL; (warning = cairn_next_warning(trainer->store));) {
        if (!reported) report_line(outcome, warning);
    }
}
