#include "load/partial_check.h"

#include "history/partial.h"
#include "sites/index.h"

/* The wanted names, as one version matches them. */
struct matching {
    struct tier *source;
    const struct bind_request *request;
    struct arena arena;
};

static cairn_status match(struct matching *matching, const struct tensor ***matches,
                          cairn_error *error) {
    *matches = arena_new(&matching->arena, const struct tensor *, matching->request->wanted->count);
    cairn_status status = *matches != NULL
                              ? bind_match(matching->source, matching->request, *matches, error)
                              : fail_memory(error);
    return keep_failure(status, group_vote(tier_group(matching->source), status, error));
}

/* Whether the full version has a name that the partial one lacks. If it cannot be read, it may. */
static cairn_status full_has_more(struct matching *matching, const struct version *full,
                                  const struct tensor *const *in_partial, bool *has_more,
                                  cairn_error *error) {
    const struct tensor **in_full = NULL;
    cairn_status status = index_fetch(matching->source, full, error);
    if (status == CAIRN_OK) status = match(matching, &in_full, error);
    *has_more = status != CAIRN_OK;
    for (size_t i = 0; status == CAIRN_OK && i < matching->request->wanted->count; i++)
        *has_more |= in_partial[i] == NULL && in_full[i] != NULL;
    return status == CAIRN_DAMAGED || status == CAIRN_MISMATCH ? CAIRN_OK : status;
}

static cairn_status refuse(const char *name, bool is_thinned, const struct version *full,
                           cairn_error *error) {
    error_set(error, CAIRN_MISMATCH, "it is partial%s, and lacks \"%s\"; ",
              is_thinned ? " since retention thinned it" : "", name);
    if (full != NULL) {
        error_append(error, "the last full version before it is %s", version_text(full).text);
    } else {
        error_append(error, "no full version before it has data");
    }
    error->rank = NO_RANK_TO_BLAME;
    error->cause = CAIRN_CAUSE_PARTIAL;
    return CAIRN_MISMATCH;
}

cairn_status partial_check(struct tier *source, const struct catalog *catalog,
                           const struct version *version, const struct bind_request *request,
                           bool may_pass_over, cairn_error *error) {
    bool is_thinned = tier_index(source)->table.is_thinned;
    if (!version->partial && !is_thinned) return CAIRN_OK;
    struct matching matching = {.source = source, .request = request};
    const struct tensor **matches = NULL;
    const char *lacking = NULL;
    cairn_status status = match(&matching, &matches, error);
    for (size_t i = request->wanted->count; status == CAIRN_OK && i-- > 0;) {
        if (matches[i] == NULL) lacking = request->wanted->names[i];
    }
    const struct version *full = lacking != NULL ? catalog_full_before(catalog, version) : NULL;
    bool other_tier_has_more = is_thinned && !version_is_thinned(catalog, version);
    bool refuses = lacking != NULL && (!request->options->allow_missing || other_tier_has_more);
    if (!refuses && may_pass_over && full != NULL) {
        status = full_has_more(&matching, full, matches, &refuses, error);
        if (status == CAIRN_OK && !refuses) status = index_fetch(source, version, error);
    }
    arena_free(&matching.arena);
    return status == CAIRN_OK && refuses ? refuse(lacking, is_thinned, full, error) : status;
}
