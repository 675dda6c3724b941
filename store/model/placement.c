#include "model/placement.h"

#include "base/numbers.h"

struct placement_site {
    uint64_t domain;
    uint64_t receiving;
    /* Of the bundle being placed: */
    uint64_t bytes_held;
    size_t files_held;
    bool domain_has_it;
};

void placement_begin(struct placement *placement, const struct inventory *inventory,
                     const uint64_t *domains, size_t site_count) {
    *placement = (struct placement){.inventory = inventory, .site_count = site_count};
    placement->sites = calloc(site_count + 1, sizeof *placement->sites);
    placement->failed = placement->sites == NULL;
    for (size_t i = 0; i < site_count && !placement->failed; i++) {
        placement->sites[i].domain = domains[i];
    }
}

void placement_free(struct placement *placement) {
    buffer_free(&placement->transfers);
    map_free(&placement->latest);
    free(placement->sites);
}

void placement_weigh_holdings(struct placement *placement) {
    struct copies all = inventory_all(placement->inventory);
    for (size_t i = 0; i < all.count; i++) {
        placement->sites[all.items[i].site].receiving += all.items[i].size;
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
    placement->sites[site].receiving += from.size;
}

bool place_file(struct placement *placement, struct file_id file, uint32_t site) {
    struct copies sources = inventory_sources(placement->inventory, file);
    if (sources.count > 0 && !will_have(placement, file, site)) {
        place_copy(placement, sources.items[(file.slot + site) % sources.count], file, site);
    }
    return sources.count > 0;
}

static void count_held(struct placement_site *site, uint64_t size) {
    site->bytes_held += size;
    site->files_held++;
}

static void count_bundle_holdings(struct placement *placement, const struct bundle *bundle) {
    struct placement_site *sites = placement->sites;
    for (size_t s = 0; s < placement->site_count; s++) {
        sites[s] = (struct placement_site){sites[s].domain, .receiving = sites[s].receiving};
    }
    for (size_t f = 0; f < bundle->count; f++) {
        struct copies copies = inventory_find(placement->inventory, bundle->files[f]);
        for (size_t i = 0; i < copies.count; i++) {
            count_held(&sites[copies.items[i].site], copies.items[i].size);
        }
        const struct transfer *t = transfer_at(placement, latest_of(placement, bundle->files[f]));
        for (; t != NULL; t = transfer_at(placement, t->previous)) {
            count_held(&sites[t->to], t->from.size);
        }
    }
}

static void mark_domain(struct placement *placement, uint64_t domain) {
    for (size_t s = 0; s < placement->site_count; s++) {
        if (placement->sites[s].domain == domain) placement->sites[s].domain_has_it = true;
    }
}

static bool is_better(const struct placement_site *a, const struct placement_site *b) {
    if (a->domain_has_it != b->domain_has_it) return b->domain_has_it;
    if (a->bytes_held != b->bytes_held) return a->bytes_held > b->bytes_held;
    return a->receiving < b->receiving;
}

/* Choose the next site to get the bundle. A tie goes to the first site after `origin`, so that in a
 * uniform job every rank sends to the rank at the same distance, and the transfers run in
 * parallel. */
static uint32_t best_site(const struct placement *placement, const struct bundle *bundle,
                          size_t origin) {
    const struct placement_site *best = NULL;
    for (size_t step = 0; step < placement->site_count; step++) {
        const struct placement_site *site =
            &placement->sites[(origin + step) % placement->site_count];
        if (site->files_held < bundle->count && (best == NULL || is_better(site, best))) {
            best = site;
        }
    }
    return best != NULL ? (uint32_t)(best - placement->sites) : 0;
}

bool place_bundle(struct placement *placement, const struct bundle *bundle, size_t copies) {
    const struct inventory *inventory = placement->inventory;
    if (inventory_first_lost(inventory, bundle) != NULL) return false;
    copies = min_u64(copies, placement->site_count);
    if (placement->failed || bundle->count == 0) return true;
    if (inventory_holders(inventory, bundle, NULL) >= copies) return true;

    count_bundle_holdings(placement, bundle);
    size_t whole = 0;
    for (size_t s = 0; s < placement->site_count; s++) {
        if (placement->sites[s].files_held < bundle->count) continue;
        mark_domain(placement, placement->sites[s].domain);
        whole++;
    }
    size_t origin = inventory_find(inventory, bundle->files[0]).items[0].site;
    for (; whole < copies; whole++) {
        uint32_t site = best_site(placement, bundle, origin);
        for (size_t f = 0; f < bundle->count; f++) place_file(placement, bundle->files[f], site);
        placement->sites[site].files_held = bundle->count;
        mark_domain(placement, placement->sites[site].domain);
    }
    return true;
}
