#include "save/plan.h"

#include "model/description.h"
#include "model/merge.h"

void plan_clear(struct plan *plan) {
    layout_clear(&plan->layout);
    buffer_free(&plan->encoded);
    *plan = (struct plan){0};
}

cairn_status plan_divide(struct plan *plan, const char *thin_to, const struct rules *rules,
                         cairn_error *error) {
    if (plan->thinning == thinning_id(thin_to)) return CAIRN_OK;
    plan->thinning = thinning_id(thin_to);
    cairn_status status =
        thinning_divide(&plan->layout, thin_to, rules, &plan->has_thin_names, error);
    buffer_free(&plan->encoded);
    layout_encode(&plan->encoded, &plan->layout);
    plan->layout.hash = hash_bytes(plan->encoded.data, plan->encoded.size);
    if (status == CAIRN_OK) status = buffer_status(&plan->encoded, error);
    if (status != CAIRN_OK) plan_clear(plan);
    return status;
}

static cairn_status merge_and_encode(const struct gathered *parts, size_t ranks,
                                     struct buffer *encoded, cairn_error *error) {
    struct layout layout = {0};
    cairn_status status = merge_layout(&layout, parts->of, ranks, error);
    if (status == CAIRN_OK) layout_encode(encoded, &layout);
    if (status == CAIRN_INVALID) error->rank = NO_RANK_TO_BLAME;
    layout_clear(&layout);
    return status;
}

static cairn_status plan_anew(struct group *group, struct plan *plan,
                              const struct buffer *description, cairn_error *error) {

    struct gathered parts = {0};
    plan_clear(plan);
    cairn_status status = group_gather(group, CAIRN_OK, description, TO_RANK_0, &parts, error);
    if (status == CAIRN_OK) {
        if (group->rank == 0) {
            status = merge_and_encode(&parts, (size_t)group->size, &plan->encoded, error);
        }
        status = group_broadcast(group, status, 0, &plan->encoded, error);
    }
    gathered_free(&parts);
    if (status != CAIRN_OK) return status;
    status = layout_decode(&plan->layout, plan->encoded.data, plan->encoded.size, error);
    return group_vote(group, status, error);
}

cairn_status plan_layout(struct group *group, struct plan *plan, const cairn_state *state,
                         cairn_error *error) {
    struct buffer description = {0};
    cairn_status status = describe_state(&description, state, error);
    struct hash digest = hash_bytes(description.data, description.size);
    uint64_t changed = !hash_equal(digest, plan->description);
    status = group_sum(group, status, &changed, error);
    if (status == CAIRN_OK && changed > 0) status = plan_anew(group, plan, &description, error);
    if (status == CAIRN_OK) plan->description = digest;
    buffer_free(&description);
    if (status != CAIRN_OK || plan->layout.count > 0) return status;
    return fail(error, CAIRN_INVALID, "there is nothing to save: every rank's state is empty");
}
