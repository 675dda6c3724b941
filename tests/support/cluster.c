#include "support/cluster.h"

#include <string.h>

bool start_job(test_rank *me, const char *nodes, const cairn_options *options) {
    if (!test_restart(me, (int)strlen(nodes))) return false;
    test_open_node(me, nodes[me->rank] - '0', options);
    test_add_rows(me, WEIGHTS);
    return true;
}

void save_unchanged(test_rank *me, uint64_t iteration) {
    CHECK_OK(me, cairn_save(me->store, iteration, me->state.handle, NULL, &me->error));
}

cairn_status try_prune(test_rank *me, uint64_t keep_last) {
    cairn_retention *retention = OPTIONS(cairn_retention, .keep_last = keep_last);
    return cairn_prune(me->store, OPTIONS(cairn_prune_options, .retention = retention), NULL,
                       &me->error);
}

test_text expect_warning(test_rank *me) {
    test_text all = {""};
    for (const char *warning = NULL; (warning = cairn_next_warning(me->store));)
        all = test_format("%.500s%.500s\n", all.text, warning);
    CHECK(test_sum(me, all.text[0] != '\0') > 0);
    return all;
}

void expect_no_warning(test_rank *me) {
    CHECK_STRING(cairn_next_warning(me->store), NULL);
}

void check_verifies(test_rank *me) {
    cairn_health *health = NULL;
    cairn_status status = cairn_verify(me->store, NULL, &health, &me->error);
    if (health && health->count > 0) FAIL("%s", health->items[0]->message);
    CHECK_OK(me, status);
    cairn_free(health);
}

cairn_health *find_faults(test_rank *me, const char *selector) {
    cairn_health *health = NULL;
    CHECK_ALL_FAIL(me, cairn_verify(me->store, selector, &health, &me->error), CAIRN_DAMAGED, "");
    CHECK(health != NULL && health->count > 0);
    CHECK_EQUAL(health->count, test_broadcast(me, health->count));
    return health;
}

const cairn_fault *fault_of_kind(const cairn_health *health, cairn_fault_kind kind) {
    for (size_t i = 0; i < health->count; i++) {
        if (health->items[i]->kind == kind) return health->items[i];
    }
    return NULL;
}
