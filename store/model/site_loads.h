/* A site's load is the bytes that a plan has it receive. This finds the site with the least, in
 * time that grows with the logarithm of their number. Sites and domains are numbered from 0. */
#ifndef CAIRN_MODEL_SITE_LOADS_H
#define CAIRN_MODEL_SITE_LOADS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct site_loads {
    struct load_node *nodes; /* A binary tree, with the sites as its leaves. */
    size_t leaves;
};

/* No site can be found until it is set. False when out of memory. */
bool site_loads_begin(struct site_loads *loads, size_t site_count);
void site_loads_free(struct site_loads *loads);

#define NEVER_CHOSEN UINT64_MAX
void site_loads_set(struct site_loads *loads, size_t site, size_t domain, uint64_t load);

struct load_search {
    size_t origin; /* A tie goes to the first site from this one on, going round. */
    bool (*skips_domain)(const void *context, size_t domain);
    bool (*skips_site)(const void *context, size_t site);
    const void *context;
};

/* SIZE_MAX if all are skipped. */
size_t site_loads_find_least(const struct site_loads *loads, const struct load_search *search);

#endif
