/* A filter applies the `only` and `skip` patterns of a safetensors_filter to names, and records
 * which patterns have matched. */
#ifndef CAIRN_SAFETENSORS_FILTER_H
#define CAIRN_SAFETENSORS_FILTER_H

#include "safetensors.h"

struct filter {
    const struct safetensors_filter *patterns;
    bool *matched; /* For each pattern, `only` first: whether any name has matched it. */
};

/* Free `filter` whatever the status. */
cairn_status filter_begin(struct filter *filter, const struct safetensors_filter *patterns,
                          cairn_error *error);

bool filter_passes(struct filter *filter, const char *name);

/* Call after the last name. A pattern that matched nothing is most likely mistyped: among `only`
 * that is an error, since wanted tensors would be missing, and among `skip` a warning. */
cairn_status filter_check(const struct filter *filter, safetensors_warn warn, cairn_error *error);

void filter_free(struct filter *filter);

#endif
