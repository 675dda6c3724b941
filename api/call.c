#include "call.h"

#include "base/numbers.h"
#include "history/retention.h"
#include "operations/background_save.h"

cairn_error *call_error(cairn_error *error, cairn_error *spare) {
    if (error == NULL) error = spare;
    error_clear(error);
    return error;
}

cairn_status call_end(cairn_status status, cairn_error *error) {
    if (status == CAIRN_OK) error_clear(error);
    return status;
}

cairn_status take_struct(void *own, size_t size, const void *given, const char *type,
                         cairn_error *error) {
    enum { LARGEST = 4096 };
    memset(own, 0, size);
    if (given == NULL) return CAIRN_OK;
    size_t theirs = *(const size_t *)given;
    if (theirs < sizeof theirs || theirs > LARGEST) {
        return fail(error, CAIRN_INVALID, "a %s has the size %zu; set `.size = sizeof(%s)`", type,
                    theirs, type);
    }
    for (size_t i = size; i < theirs; i++) {
        if (((const uint8_t *)given)[i] == 0) continue;
        return fail(error, CAIRN_UNSUPPORTED,
                    "a %s sets a field that Cairn " CAIRN_VERSION " lacks", type);
    }
    memcpy(own, given, min_u64(size, theirs));
    return CAIRN_OK;
}

cairn_status take_retention(const cairn_retention **retention, cairn_retention *own,
                            cairn_error *error) {
    if (*retention == NULL) return CAIRN_OK;
    cairn_status status = TAKE(cairn_retention, own, *retention, error);
    *retention = own;
    return status == CAIRN_OK ? retention_check(own, error) : status;
}

cairn_status take_load_options(const cairn_load_options *given, cairn_load_options *own,
                               cairn_error *error) {
    cairn_status status = TAKE(cairn_load_options, own, given, error);
    if (status == CAIRN_OK && ((unsigned)own->per_rank > CAIRN_PER_RANK_FROM || own->from_rank < 0))
        return fail(error, CAIRN_INVALID, "`per_rank` or `from_rank` is out of range");
    return status;
}

struct hash digest_load_options(struct hash digest, const cairn_load_options *options) {
    bool flags[] = {options->exact, options->allow_missing, options->cast, options->peek,
                    options->update};
    digest = digest_text(hash_chain(digest, flags, sizeof flags), options->renames);
    return digest_number(digest, options->per_rank);
}

cairn_status check_state(const cairn_state *state, cairn_error *error) {
    if (state == NULL) return fail(error, CAIRN_INVALID, "`state` is NULL");
    if (state->refusal.status != CAIRN_OK) *error = state->refusal;
    return state->refusal.status;
}

cairn_status check_handle(const cairn_store *store, cairn_error *error) {
    if (store == NULL) return fail(error, CAIRN_INVALID, "`store` is NULL");
    if (!handle_is_inherited(store->handle)) return CAIRN_OK;
    return fail(error, CAIRN_INVALID, "a store cannot be used in a forked child; open it again");
}

cairn_status begin_collective(cairn_store *store, cairn_error *error) {
    cairn_status status = check_handle(store, error);
    return status == CAIRN_OK ? background_save_finish(store, error) : status;
}

cairn_status begin_local(cairn_store *store, cairn_error *error) {
    cairn_status status = check_handle(store, error);
    if (status != CAIRN_OK) return status;
    background_save_join(store);
    const cairn_error *refusal = tier_refusal(store->nodes);
    if (refusal->status != CAIRN_OK) *error = *refusal;
    return refusal->status;
}
