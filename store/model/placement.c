#include "model/placement.h"

#include "base/numbers.h"

struct placement_domain {
    size_t staying_sites;
    uint64_t tally; /* The last that found a holder here. */
};

struct placement_site {
    struct placement_domain *domain;
    uint64_t receiving;
    bool is_leaving;
    /* Of the bundle being placed: */
    uint64_t bytes_held;
    size_t files_held;
};

static void add_load(struct placement *placement, size_t index, uint64_t bytes) {
    struct placement_site *site = &placement->sites[index];
    site->receiving += bytes;
    site_loads_set(&placement->loads, index, (size_t)(site->domain - placement->domains),
                   site->is_leaving ? NEVER_CHOSEN : site->receiving);
}

void placement_begin(struct placement *placement, const struct inventory *inventory,
                     const uint64_t *domains, size_t site_count) {
    *placement = (struct placement){.inventory = inventory,
                                    .sites = calloc(site_count + 1, sizeof *placement->sites),
                                    .site_count = site_count,
                                    .domains = calloc(site_count + 1, sizeof *placement->domains),
                                    .staying_sites = site_count,
                                    .holders = calloc(site_count + 1, sizeof *placement->holders)};
    placement->involved = calloc(site_count + 1, sizeof *placement->involved);
    placement->failed = !site_loads_begin(&placement->loads, site_count) ||
                        placement->involved == NULL || placement->sites == NULL ||
                        placement->domains == NULL || placement->holders == NULL;
    struct map numbers = {0};
    for (size_t i = 0; i < site_count && !placement->failed; i++) {
        size_t number = min_u64(map_get(&numbers, &domains[i], sizeof *domains), numbers.count);
        placement->failed = !map_put(&numbers, &domains[i], sizeof *domains, number);
        placement->sites[i].domain = &placement->domains[number];
        placement->domains[number].staying_sites++;
        add_load(placement, i, 0);
    }
    placement->staying_domains = numbers.count;
    map_free(&numbers);
}

void placement_free(struct placement *placement) {
    buffer_free(&placement->transfers);
    map_free(&placement->latest);
    site_loads_free(&placement->loads);
    free(placement->involved);
    free(placement->holders);
    free(placement->domains);
    free(placement->sites);
}

void placement_note_leaving(struct placement *placement, uint32_t site) {
    placement->sites[site].is_leaving = true;
    add_load(placement, site, 0);
    placement->staying_sites--;
    placement->staying_domains -= --placement->sites[site].domain->staying_sites == 0;
}

void placement_weigh_holdings(struct placement *placement) {
    struct copies all = inventory_all(placement->inventory);
    for (size_t i = 0; i < all.count; i++) {
        add_load(placement, all.items[i].site, all.items[i].size);
    }
}

static const struct transfer *transfer_at(const struct placement *placement, size_t index) {
    return index != MAP_ABSENT ? &buffer_items(&placement->transfers, struct transfer)[index]
                               : NULL;
}

static size_t latest_of(const struct placement *placement, struct file_id file) {
    return map_get(&placement->latest, &file, sizeof file);
}

static bool will_have(const struct placement *placement, struct file_id file, uint32_t site) {
    const struct transfer *transfer = transfer_at(placement, latest_of(placement, file));
    for (; transfer != NULL; transfer = transfer_at(placement, transfer->previous)) {
        if (transfer->to == site) return true;
    }
    return inventory_has(placement->inventory, file, site);
}

void place_copy(struct placement *placement, struct copy from, struct file_id file, uint32_t site) {
    if (placement->failed) return;
    struct transfer transfer = {from, file, site, latest_of(placement, file)};
    size_t index = buffer_count(&placement->transfers, struct transfer);
    put_bytes(&placement->transfers, &transfer, sizeof transfer);
    placement->failed =
        placement->transfers.failed || !map_put(&placement->latest, &file, sizeof file, index);
    add_load(placement, site, from.size);
}

bool place_file(struct placement *placement, struct file_id file, uint32_t site) {
    struct copies sources = inventory_sources(placement->inventory, file);
    if (sources.count > 0 && !placement->failed && !placement->sites[site].is_leaving &&
        !will_have(placement, file, site)) {
        place_copy(placement, sources.items[(file.slot + site) % sources.count], file, site);
    }
    return sources.count > 0;
}

static void count_held(struct placement *placement, uint32_t index, uint64_t size) {
    struct placement_site *site = &placement->sites[index];
    if (site->files_held == 0) placement->involved[placement->involved_count++] = index;
    site->bytes_held += size;
    site->files_held++;
}

static void count_bundle_holdings(struct placement *placement, const struct bundle *bundle) {
    while (placement->involved_count > 0) {
        struct placement_site *site =
            &placement->sites[placement->involved[--placement->involved_count]];
        site->bytes_held = 0;
        site->files_held = 0;
    }
    for (size_t f = 0; f < bundle->count; f++) {
        struct copies copies = inventory_find(placement->inventory, bundle->files[f]);
        for (size_t i = 0; i < copies.count; i++) {
            count_held(placement, copies.items[i].site, copies.items[i].size);
        }
        const struct transfer *t = transfer_at(placement, latest_of(placement, bundle->files[f]));
        for (; t != NULL; t = transfer_at(placement, t->previous)) {
            count_held(placement, t->to, t->from.size);
        }
    }
}

/* How many more sites, and how many more domains, must get the bundle being placed. */
struct shortfall {
    size_t sites;
    size_t domains;
};

static struct shortfall begin_tally(struct placement *placement, size_t copies) {
    placement->tally++;
    return (struct shortfall){min_u64(copies, placement->staying_sites),
                              min_u64(copies, placement->staying_domains)};
}

static bool domain_has_it(const struct placement *placement, const struct placement_site *site) {
    return site->domain->tally == placement->tally;
}

static void count_holder(struct placement *placement, size_t index, struct shortfall *shortfall) {
    struct placement_site *site = &placement->sites[index];
    if (site->is_leaving) return;
    shortfall->sites -= shortfall->sites > 0;
    shortfall->domains -= shortfall->domains > 0 && !domain_has_it(placement, site);
    site->domain->tally = placement->tally;
}

static bool is_short(struct shortfall shortfall) {
    return shortfall.sites > 0 || shortfall.domains > 0;
}

/* A tie goes to the first site after `origin`, so that in a uniform job every rank sends to the
 * rank at the same distance, and the transfers run in parallel. */
static bool is_better(const struct placement *placement, size_t origin, size_t one, size_t other) {
    const struct placement_site *a = &placement->sites[one];
    const struct placement_site *b = &placement->sites[other];
    if (domain_has_it(placement, a) != domain_has_it(placement, b))
        return domain_has_it(placement, b);
    if (a->bytes_held != b->bytes_held) return a->bytes_held > b->bytes_held;
    if (a->receiving != b->receiving) return a->receiving < b->receiving;
    return (one < origin) != (other < origin) ? other < origin : one < other;
}

static bool has_holder(const void *context, size_t domain) {
    const struct placement *placement = context;
    return placement->domains[domain].tally == placement->tally;
}

static bool is_involved(const void *context, size_t site) {
    return ((const struct placement *)context)->sites[site].files_held > 0;
}

/* Choose the next site to get the bundle, without looking at all of them. */
static uint32_t best_site(const struct placement *placement, const struct bundle *bundle,
                          size_t origin) {
    struct load_search search = {origin, has_holder, is_involved, placement};
    size_t best = site_loads_find_least(&placement->loads, &search);
    search.skips_domain = NULL;
    if (best == SIZE_MAX) best = site_loads_find_least(&placement->loads, &search);
    for (size_t i = 0; i < placement->involved_count; i++) {
        size_t index = placement->involved[i];
        const struct placement_site *site = &placement->sites[index];
        if (site->is_leaving || site->files_held >= bundle->count) continue;
        if (best == SIZE_MAX || is_better(placement, origin, index, best)) best = index;
    }
    return best != SIZE_MAX ? (uint32_t)best : 0;
}

bool place_bundle(struct placement *placement, const struct bundle *bundle, size_t copies) {
    const struct inventory *inventory = placement->inventory;
    if (inventory_first_lost(inventory, bundle) != NULL) return false;
    if (placement->failed || bundle->count == 0) return true;
    struct shortfall shortfall = begin_tally(placement, copies);
    size_t holders = inventory_holders(inventory, bundle, placement->holders);
    for (size_t i = 0; i < holders; i++) count_holder(placement, placement->holders[i], &shortfall);
    if (!is_short(shortfall)) return true;

    /* Count again, with the transfers that are planned already. */
    count_bundle_holdings(placement, bundle);
    shortfall = begin_tally(placement, copies);
    for (size_t i = 0; i < placement->involved_count; i++) {
        size_t s = placement->involved[i];
        if (placement->sites[s].files_held >= bundle->count) count_holder(placement, s, &shortfall);
    }
    size_t origin = inventory_find(inventory, bundle->files[0]).items[0].site;
    while (is_short(shortfall)) {
        uint32_t site = best_site(placement, bundle, origin);
        for (size_t f = 0; f < bundle->count; f++) place_file(placement, bundle->files[f], site);
        count_held(placement, site, 0);
        placement->sites[site].files_held = bundle->count;
        count_holder(placement, site, &shortfall);
    }
    return true;
}
