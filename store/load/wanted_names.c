#include "load/wanted_names.h"

#include "base/numbers.h"

static size_t sort_distinct(const char **names, size_t count) {
    sort(names, count, sizeof *names, compare_names);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || strcmp(names[kept - 1], names[i]) != 0) names[kept++] = names[i];
    }
    return kept;
}

static cairn_status encode_names(struct buffer *bytes, const cairn_state *state,
                                 cairn_error *error) {
    const char **names = calloc(state_count(state) + 1, sizeof *names);
    if (names == NULL) return fail_memory(error);
    for (size_t i = 0; i < state_count(state); i++) names[i] = state_entries(state)[i].spec.name;
    size_t count = sort_distinct(names, state_count(state));
    for (size_t i = 0; i < count; i++) put_text(bytes, names[i]);
    free(names);
    return buffer_status(bytes, error);
}

static cairn_status merge_lists(struct wanted_names *wanted, int ranks, const cairn_state *state,
                                cairn_error *error) {
    struct buffer all = {0};
    for (int rank = 0; rank < ranks; rank++) {
        while (reader_has_more(&wanted->parts.of[rank])) {
            const char *name = get_text(&wanted->parts.of[rank], CAIRN_MAX_NAME);
            if (name != NULL) put_bytes(&all, &name, sizeof name);
        }
    }
    wanted->names = all.failed ? NULL : arena_copy(&wanted->arena, all.data, all.size);
    wanted->of_entry = arena_new(&wanted->arena, size_t, state_count(state));
    size_t count = buffer_count(&all, const char *);
    buffer_free(&all);
    if (wanted->names == NULL || wanted->of_entry == NULL) return fail_memory(error);

    wanted->count = sort_distinct(wanted->names, count);
    for (size_t i = 0; i < state_count(state); i++) {
        const char **found = bsearch(&state_entries(state)[i].spec.name, wanted->names,
                                     wanted->count, sizeof *wanted->names, compare_names);
        if (found == NULL) return fail(error, CAIRN_DISCONNECTED, "names changed in transit");
        wanted->of_entry[i] = (size_t)(found - wanted->names);
    }
    return CAIRN_OK;
}

/* Most ranks want the same names, so of those with equal lists only the first sends its own. */
cairn_status wanted_names_gather(struct group *group, cairn_status status, const cairn_state *state,
                                 struct wanted_names *wanted, cairn_error *error) {
    struct buffer mine = {0};
    if (status == CAIRN_OK) status = encode_names(&mine, state, error);
    struct hash digest = hash_bytes(mine.data, mine.size);
    status = keep_failure(status, group_all_gather(group, status, &digest, sizeof digest, error));
    if (status == CAIRN_OK) {
        for (int rank = 0; rank < group->rank; rank++) {
            if (memcmp(group_answer(group, rank).data, &digest, sizeof digest) == 0) mine.size = 0;
        }
        status = group_gather(group, status, &mine, TO_ALL, &wanted->parts, error);
    }
    buffer_free(&mine);
    if (status != CAIRN_OK) return status;
    return group_vote(group, merge_lists(wanted, group->size, state, error), error);
}

void wanted_names_free(struct wanted_names *wanted) {
    gathered_free(&wanted->parts);
    arena_free(&wanted->arena);
}
