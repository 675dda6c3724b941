#include "support/queries.h"

#include <inttypes.h>
#include <string.h>

void test_set_text(test_rank *me, const char *name, const char *text, cairn_sharing sharing) {
    const cairn_value *value = OPTIONS(cairn_value, .name = name, .data = text,
                                       .length = strlen(text), .sharing = sharing);
    CHECK_OK(me, cairn_state_set_value(me->state.handle, value, &me->error));
}

test_text test_get_text(test_rank *me, const char *name) {
    cairn_value value = {.size = sizeof value};
    CHECK_OK(me, cairn_state_get_value(me->state.handle, name, &value, &me->error));
    return test_format("%.*s", (int)value.length, value.length ? (const char *)value.data : "");
}

void test_save_as_is(test_rank *me, uint64_t iteration) {
    CHECK_OK(me, cairn_save(me->store, iteration, me->state.handle, NULL, &me->error));
}

void test_save_loss(test_rank *me, uint64_t iteration, double loss) {
    cairn_metric metric = {"loss", loss};
    CHECK_OK(me, test_try_save(me, iteration,
                               OPTIONS(cairn_save_options, .metrics = &metric, .metric_count = 1)));
}

void test_append(test_text *list, const char *word) {
    *list = test_format("%s%s%s", list->text, list->text[0] ? " " : "", word);
}

test_text test_join(cairn_names names) {
    test_text list = {""};
    for (size_t i = 0; i < names.count; i++) test_append(&list, names.items[i]);
    return list;
}

cairn_store_info test_info(test_rank *me) {
    cairn_store_info *info = NULL;
    CHECK_OK(me, cairn_describe(me->store, &info, &me->error));
    cairn_store_info numbers = *info;
    numbers.id = numbers.rules = NULL;
    numbers.retention = NULL;
    cairn_free(info);
    return numbers;
}

test_text test_log(test_rank *me, const cairn_log_options *options) {
    test_text list = {""};
    cairn_history *history = NULL;
    CHECK_OK(me, cairn_log(me->store, options, &history, &me->error));
    for (size_t i = 0; i < history->count; i++) {
        const cairn_version_info *version = history->items[i];
        test_append(
            &list,
            test_format(version->has_data ? "%" PRIu64 : "(%" PRIu64 ")", version->iteration).text);
    }
    cairn_free(history);
    return list;
}

cairn_version_info test_version(test_rank *me, const char *selector) {
    cairn_listing *listing = NULL;
    CHECK_OK(me, cairn_inspect(me->store, selector, &listing, &me->error));
    cairn_version_info numbers = *listing->version;
    numbers.note = numbers.id = NULL;
    numbers.tags.items = NULL;
    numbers.metrics = NULL;
    cairn_free(listing);
    return numbers;
}

test_text test_version_id(test_rank *me, const char *selector) {
    cairn_listing *listing = NULL;
    CHECK_OK(me, cairn_inspect(me->store, selector, &listing, &me->error));
    test_text id = test_format("%s", listing->version->id);
    cairn_free(listing);
    return id;
}

const cairn_tensor_info *test_find(const cairn_listing *listing, const char *name) {
    for (size_t i = 0; i < listing->count; i++) {
        if (strcmp(listing->items[i]->name, name) == 0) return listing->items[i];
    }
    FAIL("\"%s\" is not listed", name);
}

static uint64_t survey(test_rank *me, uint64_t (*measure)(const char *)) {
    test_barrier(me);
    return test_broadcast(me, me->rank == 0 ? measure(".") : 0);
}

uint64_t test_files_hash(test_rank *me) {
    return survey(me, test_tree_hash);
}

uint64_t test_files_bytes(test_rank *me) {
    return survey(me, test_tree_bytes);
}
