#include "filter.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"

cairn_status filter_begin(struct filter *filter, const struct safetensors_filter *patterns,
                          cairn_error *error) {
    filter->patterns = patterns;
    filter->matched = calloc(patterns->only.count + patterns->skip.count + 1, sizeof(bool));
    return filter->matched != NULL ? CAIRN_OK : memory_failure(error);
}

static bool matches(const char *pattern, const char *name) {
    char with_more_parts[CAIRN_MAX_NAME + sizeof ".*"];
    snprintf(with_more_parts, sizeof with_more_parts, "%.*s.*", prefix_length(pattern), pattern);
    return fnmatch(pattern, name, 0) == 0 || fnmatch(with_more_parts, name, 0) == 0;
}

static bool matches_any(cairn_names patterns, bool *matched, const char *name) {
    bool any = false;
    for (size_t i = 0; i < patterns.count; i++) {
        if (matches(patterns.items[i], name)) any = matched[i] = true;
    }
    return any;
}

bool filter_passes(struct filter *filter, const char *name) {
    cairn_names only = filter->patterns->only;
    bool wanted = only.count == 0 || matches_any(only, filter->matched, name);
    return !matches_any(filter->patterns->skip, filter->matched + only.count, name) && wanted;
}

cairn_status filter_check(const struct filter *filter, safetensors_warn warn, cairn_error *error) {
    cairn_names only = filter->patterns->only;
    cairn_names skip = filter->patterns->skip;
    for (size_t i = 0; i < only.count; i++) {
        if (filter->matched[i]) continue;
        return failure(error, CAIRN_MISMATCH,
                       "no tensor matches \"%.200s\"; a pattern is for the names in the "
                       "safetensors file",
                       only.items[i]);
    }
    for (size_t i = 0; i < skip.count; i++) {
        if (filter->matched[only.count + i]) continue;
        warning(warn, "nothing is skipped for \"%.200s\": no tensor matches it", skip.items[i]);
    }
    return CAIRN_OK;
}

void filter_free(struct filter *filter) {
    free(filter->matched);
}
