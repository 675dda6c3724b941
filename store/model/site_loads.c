#include "model/site_loads.h"

#include "base/numbers.h"

#define MANY_DOMAINS SIZE_MAX

/* Of the sites below it that can be chosen. */
struct load_node {
    uint64_t least;
    size_t domain;
};

bool site_loads_begin(struct site_loads *loads, size_t site_count) {
    loads->leaves = 1;
    while (loads->leaves < site_count) loads->leaves *= 2;
    loads->nodes = calloc(2 * loads->leaves, sizeof *loads->nodes);
    for (size_t i = 0; loads->nodes != NULL && i < 2 * loads->leaves; i++)
        loads->nodes[i].least = NEVER_CHOSEN;
    return loads->nodes != NULL;
}

void site_loads_free(struct site_loads *loads) {
    free(loads->nodes);
}

static struct load_node join(struct load_node a, struct load_node b) {
    if (a.least == NEVER_CHOSEN) return b;
    if (b.least == NEVER_CHOSEN) return a;
    return (struct load_node){min_u64(a.least, b.least),
                              a.domain == b.domain ? a.domain : MANY_DOMAINS};
}

void site_loads_set(struct site_loads *loads, size_t site, size_t domain, uint64_t load) {
    size_t node = loads->leaves + site;
    loads->nodes[node] = (struct load_node){load, domain};
    for (node /= 2; node > 0; node /= 2)
        loads->nodes[node] = join(loads->nodes[2 * node], loads->nodes[2 * node + 1]);
}

/* A node, with the best that any site below it can do. */
struct prospect {
    uint64_t load;
    size_t distance; /* From the origin. */
    size_t node;
    size_t width; /* In leaves. */
};

static struct prospect prospect_of(const struct site_loads *loads, size_t origin, size_t node,
                                   size_t width) {
    size_t first = node * width - loads->leaves;
    bool has_origin = origin >= first && origin < first + width;
    size_t distance = has_origin ? 0 : (first + loads->leaves - origin) % loads->leaves;
    return (struct prospect){loads->nodes[node].least, distance, node, width};
}

static bool is_better(struct prospect a, struct prospect b) {
    return a.load != b.load ? a.load < b.load : a.distance < b.distance;
}

size_t site_loads_find_least(const struct site_loads *loads, const struct load_search *search) {
    enum { DEEPEST = 64 };
    struct prospect best = {.load = NEVER_CHOSEN};
    struct prospect stack[DEEPEST] = {prospect_of(loads, search->origin, 1, loads->leaves)};
    for (size_t count = 1; count > 0;) {
        struct prospect next = stack[--count];
        size_t domain = loads->nodes[next.node].domain;
        if (!is_better(next, best)) continue;
        if (domain != MANY_DOMAINS && search->skips_domain != NULL &&
            search->skips_domain(search->context, domain))
            continue;
        if (next.width == 1) {
            if (!search->skips_site(search->context, next.node - loads->leaves)) best = next;
            continue;
        }
        struct prospect left = prospect_of(loads, search->origin, 2 * next.node, next.width / 2);
        struct prospect right =
            prospect_of(loads, search->origin, 2 * next.node + 1, next.width / 2);
        stack[count++] = is_better(left, right) ? right : left;
        stack[count++] = is_better(left, right) ? left : right;
    }
    return best.load != NEVER_CHOSEN ? best.node - loads->leaves : SIZE_MAX;
}
