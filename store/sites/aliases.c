#include "sites/aliases.h"

#include "base/numbers.h"
#include "format/store_files.h"
#include "sites/tier_private.h"

/* What a leader saw in its site. */
struct sighting {
    uint32_t first; /* The lowest site whose probe was there. */
    uint32_t count; /* Of probes. */
};

static bool needs_probe(const struct tier *tier, const struct site *site) {
    return tier_leads(tier, site) && !volume_traits(volume_address(site->volume)).is_remote;
}

/* Named as a segment, so that the next writer removes one that a killed job has left. */
static struct file_id probe_of(const struct tier *tier, uint32_t site) {
    return (struct file_id){tier_derive_id(tier, "probe", 0).low, site, FILE_SEGMENT};
}

/* Local. */
static cairn_status make_probes(const struct tier *tier, struct volume_file **probes,
                                cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (uint32_t i = 0; i < tier->site_count && status == CAIRN_OK; i++) {
        if (!needs_probe(tier, &tier->sites[i])) continue;
        status = volume_begin_draft(tier->sites[i].volume, file_name(probe_of(tier, i)).text,
                                    &probes[i], error);
    }
    return status;
}

/* Local. */
static cairn_status look_for_probes(const struct tier *tier, uint32_t site,
                                    struct sighting *sighting, cairn_error *error) {
    uint64_t id = probe_of(tier, site).id;
    struct file_listing listing = {0};
    cairn_status status = files_list(tier->sites[site].volume, &listing, error);
    *sighting = (struct sighting){site, 0};
    for (size_t i = 0; i < listing.count; i++) {
        struct file_id file = listing.files[i].file;
        if (file.id != id) continue;
        sighting->first = (uint32_t)min_u64(sighting->first, file.slot);
        sighting->count++;
    }
    file_listing_free(&listing);
    return status;
}

static cairn_status share_sightings(const struct tier *tier, struct sighting *sightings,
                                    cairn_error *error) {
    struct buffer mine = {0};
    cairn_status status = CAIRN_OK;
    for (uint32_t i = 0; i < tier->site_count && status == CAIRN_OK; i++) {
        if (!tier_leads(tier, &tier->sites[i])) continue;
        struct sighting sighting = {i, 1};
        if (needs_probe(tier, &tier->sites[i])) status = look_for_probes(tier, i, &sighting, error);
        put_u32(&mine, sighting.first);
        put_u32(&mine, sighting.count);
    }
    struct gathered parts = {0};
    status =
        keep_failure(status, group_gather(tier_group(tier), status, &mine, TO_ALL, &parts, error));
    for (size_t i = 0; i < tier->site_count && status == CAIRN_OK; i++) {
        struct reader *reader = &parts.of[tier->sites[i].leader];
        sightings[i].first = (uint32_t)min_u64(get_u32(reader), i);
        sightings[i].count = get_u32(reader);
    }
    gathered_free(&parts);
    buffer_free(&mine);
    return status;
}

/* Local. Every site must have seen as many probes as there are sites that name the same first. */
static cairn_status keep_sightings(struct tier *tier, const struct sighting *sightings,
                                   uint32_t *members, cairn_error *error) {
    for (size_t i = 0; i < tier->site_count; i++) members[sightings[i].first]++;
    for (size_t i = 0; i < tier->site_count; i++) {
        uint32_t first = sightings[i].first;
        if (sightings[i].count != members[first] || sightings[first].first != first) {
            return fail(error, CAIRN_BUSY,
                        "cannot tell which ranks share a directory: another writer is in the way, "
                        "or a host does not list the files that others have made");
        }
        put_bytes(&tier->first_aliases, &first, sizeof first);
    }
    return buffer_status(&tier->first_aliases, error);
}

static cairn_status probe(struct tier *tier, cairn_error *error) {
    struct arena arena = {0};
    struct volume_file **probes = arena_new(&arena, struct volume_file *, tier->site_count);
    struct sighting *sightings = arena_new(&arena, struct sighting, tier->site_count);
    uint32_t *members = arena_new(&arena, uint32_t, tier->site_count);
    buffer_free(&tier->first_aliases);
    cairn_status status = arena.failed ? fail_memory(error) : make_probes(tier, probes, error);
    status = group_vote(tier_group(tier), status, error);
    if (status == CAIRN_OK) status = share_sightings(tier, sightings, error);
    for (size_t i = 0; probes != NULL && i < tier->site_count; i++) volume_close_file(probes[i]);
    if (status == CAIRN_OK) {
        status =
            group_vote(tier_group(tier), keep_sightings(tier, sightings, members, error), error);
    }
    arena_free(&arena);
    tier->aliases_of = status == CAIRN_OK ? tier->places : (struct hash){0};
    return status;
}

/* Local. While the list is compacted, `original` has each old site's new number. */
static void merge(struct tier *tier) {
    const uint32_t *firsts = buffer_items(&tier->first_aliases, uint32_t);
    struct site *sites = tier->sites;
    size_t count = 0;
    for (size_t i = 0; i < tier->site_count; i++) {
        struct site *first = &sites[firsts[i]];
        sites[i].original = firsts[i] == i ? count++ : first->original;
        if (first->volume == NULL) first->volume = sites[i].volume;
    }
    for (size_t i = 0; i < tier->volume_count; i++) {
        struct local_volume *local = &tier->volumes[i];
        if (local->site != NO_SITE) local->site = sites[local->site].original;
    }
    for (size_t i = 0; i < tier->site_count; i++) {
        if (firsts[i] == i) sites[sites[i].original] = sites[i];
    }
    tier->site_count = count;
}

cairn_status aliases_merge(struct tier *tier, cairn_error *error) {
    if (tier->site_count < 2) return CAIRN_OK;
    bool is_known = hash_equal(tier->aliases_of, tier->places);
    cairn_status status = is_known ? CAIRN_OK : probe(tier, error);
    if (status == CAIRN_OK && tier->first_aliases.size > 0) merge(tier);
    return status;
}

void aliases_rule_out(struct tier *tier) {
    for (size_t i = 0; i < tier->site_count; i++) {
        if (tier->sites[i].id == 0) return;
    }
    buffer_free(&tier->first_aliases);
    tier->aliases_of = tier->places;
}
