/* Implements the functions of cairn.h that describe a state. */
#include <stdlib.h>

#include "call.h"

cairn_status cairn_state_new(cairn_state **state, cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = require(state, "state", error);
    if (status != CAIRN_OK) return status;
    *state = calloc(1, sizeof **state);
    return *state != NULL ? CAIRN_OK : fail_memory(error);
}

void cairn_state_free(cairn_state *state) {
    if (state != NULL) state_clear(state);
    free(state);
}

/* Keep the first refusal in the state, so that a save fails even if the caller ignored it. */
static cairn_status remember_refusal(cairn_state *state, cairn_status status,
                                     const cairn_error *error) {
    if (status != CAIRN_OK && state != NULL && state->refusal.status == CAIRN_OK) {
        state->refusal = *error;
    }
    return status;
}

static cairn_status take_shard(const cairn_state *state, const cairn_shard *shard, cairn_shard *own,
                               cairn_error *error) {
    cairn_status status = require(state, "state", error);
    if (status == CAIRN_OK) status = require(shard, "shard", error);
    return status == CAIRN_OK ? TAKE(cairn_shard, own, shard, error) : status;
}

cairn_status cairn_state_add(cairn_state *state, const cairn_shard *shard, cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_shard own;
    cairn_status status = take_shard(state, shard, &own, error);
    if (status == CAIRN_OK) status = state_add(state, &own, error);
    return remember_refusal(state, status, error);
}

cairn_status cairn_state_add_flat(cairn_state *state, const cairn_shard *shard, uint64_t first,
                                  uint64_t count, cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_shard own;
    cairn_status status = take_shard(state, shard, &own, error);
    if (status == CAIRN_OK) status = state_add_flat(state, &own, first, count, error);
    return remember_refusal(state, status, error);
}

static cairn_status take_value(const cairn_state *state, const cairn_value *value, cairn_value *own,
                               cairn_error *error) {
    cairn_status status = require(state, "state", error);
    if (status == CAIRN_OK) status = require(value, "value", error);
    return status == CAIRN_OK ? TAKE(cairn_value, own, value, error) : status;
}

cairn_status cairn_state_set_value(cairn_state *state, const cairn_value *value,
                                   cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_value own;
    cairn_status status = take_value(state, value, &own, error);
    if (status == CAIRN_OK) status = state_set_value(state, &own, error);
    return remember_refusal(state, status, error);
}

cairn_status cairn_state_get_value(const cairn_state *state, const char *name, cairn_value *value,
                                   cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_value own;
    cairn_status status = take_value(state, value, &own, error);
    if (status == CAIRN_OK) status = require(name, "name", error);
    if (status != CAIRN_OK) return status;
    const struct entry *entry = state_find_value(state, name);
    if (entry == NULL) return fail(error, CAIRN_NOT_FOUND, "the state has no value \"%s\"", name);
    own = (cairn_value){.size = value->size,
                        .name = entry->spec.name,
                        .data = entry->location.data,
                        .length = entry->bytes,
                        .tag = entry->spec.tag,
                        .sharing = entry->spec.sharing};
    memcpy(value, &own, own.size < sizeof own ? own.size : sizeof own);
    return CAIRN_OK;
}
