#include "redundancy/spread.h"

#include "base/digest.h"
#include "base/numbers.h"

static bool holds_own_copy(const struct tier *tier, const struct inventory *inventory,
                           const struct bundle *bundle, uint32_t site) {
    bool holds = !tier_site(tier, site)->is_repeat;
    for (size_t i = 0; i < bundle->count && holds; i++) {
        holds = inventory_has(inventory, bundle->files[i], site) &&
                !inventory_has_as_link(inventory, bundle->files[i], site);
    }
    return holds;
}

struct spread spread_of_bundle(const struct tier *tier, const struct inventory *inventory,
                               const struct bundle *bundle) {
    struct copies copies = inventory_find(inventory, bundle->files[0]);
    struct spread spread = {0};
    for (const struct copy *copy = copies.items; copy < copies.items + copies.count; copy++) {
        if (!holds_own_copy(tier, inventory, bundle, copy->site)) continue;
        bool is_new_domain = true;
        for (const struct copy *other = copies.items; other < copy && is_new_domain; other++) {
            is_new_domain =
                tier_site(tier, other->site)->domain != tier_site(tier, copy->site)->domain ||
                !holds_own_copy(tier, inventory, bundle, other->site);
        }
        spread.copies++;
        spread.domains += is_new_domain;
    }
    bool has_one = spread.copies == 0 && inventory_holders(inventory, bundle, NULL) > 0;
    return has_one ? (struct spread){1, 1} : spread;
}

struct spread spread_of_version(const struct tier *tier, const struct inventory *inventory,
                                const struct version_files *files) {
    struct spread least = {SIZE_MAX, SIZE_MAX};
    for (size_t i = 0; i < files->count; i++) {
        struct spread spread = spread_of_bundle(tier, inventory, &files->bundles[i]);
        least.copies = min_u64(least.copies, spread.copies);
        least.domains = min_u64(least.domains, spread.domains);
    }
    return least;
}

size_t spread_copies_due(const struct catalog *catalog, const struct version *version) {
    return min_u64(version->copies, catalog->directory_count);
}

void spread_warn_if_short(const struct tier *tier, const struct inventory *inventory,
                          const struct version_files *files) {
    size_t due = spread_copies_due(tier_catalog(tier), files->version);
    size_t copies = due > 1 ? spread_of_version(tier, inventory, files).copies : due;
    if (copies >= due) return;
    handle_warn(tier_handle(tier),
                "%s %s: the visible directories have %zu of the %zu copies of part of it; with "
                "enough directories, the next save or a repair restores what is not lost",
                version_text(files->version).text,
                copies > 1 ? "is short of copies" : "has no redundancy left", copies, due);
}

cairn_status spread_digest_domains(const struct tier *tier, uint64_t *digest, cairn_error *error) {
    struct map lowest = {0}; /* From a domain to its site with the lowest id. */
    bool fits = true;
    for (size_t i = 0; i < tier_site_count(tier) && fits; i++) {
        const struct site *site = tier_site(tier, i);
        size_t known = map_get(&lowest, &site->domain, sizeof site->domain);
        if (known == MAP_ABSENT || site->id < tier_site(tier, known)->id)
            fits = map_put(&lowest, &site->domain, sizeof site->domain, i);
    }
    *digest = 0;
    for (size_t i = 0; i < tier_site_count(tier) && fits && lowest.count > 1; i++) {
        const struct site *site = tier_site(tier, i);
        uint64_t first = tier_site(tier, map_get(&lowest, &site->domain, sizeof site->domain))->id;
        *digest ^= digest_number((struct hash){.low = first}, site->id).low;
    }
    map_free(&lowest);
    return fits ? CAIRN_OK : fail_memory(error);
}
