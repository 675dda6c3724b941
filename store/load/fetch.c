/* A load goes in rounds. Each tries one more directory for the pieces that are still missing, so
 * there is only one round unless something is damaged. */
#include "load/fetch.h"

#include "base/numbers.h"
#include "load/peer_exchange.h"
#include "sites/inventory_gather.h"

/* Readers on many hosts see one shared directory as many sites, which are not worth trying all. */
enum { MOST_ROUNDS = 8 };

/* A popular tensor is dealt to the sites that hold it in runs of this many chunks. */
enum { POPULAR_RUN = 8 };

struct sources {
    uint32_t *sites;
    size_t count;
    size_t nearest; /* One that this rank sees, if there is any. */
};

struct fetch {
    struct fetch_request *fetching;
    struct tier *tier;
    struct arena arena;
    struct buffer pieces;
    struct buffer comparisons; /* Pieces for after those. */
    struct inventory inventory;
    struct sources *sources; /* By slot; found when first needed. */
    uint32_t *found;         /* Room for every site. */
    struct progress progress;
};

static size_t add_silent_sites(const struct tier *tier, uint32_t *sites, size_t count) {
    for (size_t i = 0, listed = count; i < listed; i++) {
        for (uint32_t s = 0; tier_site(tier, sites[i])->repeats > 0 && s < tier_site_count(tier);
             s++) {
            if (tier_site(tier, s)->is_silent && tier_site(tier, s)->original == sites[i])
                sites[count++] = s;
        }
    }
    return count;
}

static cairn_status find_sources(struct fetch *fetch, uint32_t slot, cairn_error *error) {
    struct tier *tier = fetch->tier;
    const struct bundle *bundle = &tier_index(tier)->table.bundles[slot];
    struct sources *sources = &fetch->sources[slot];
    if (sources->count > 0) return CAIRN_OK;
    if (bundle->count == 0) return fail(error, CAIRN_DAMAGED, "the table lacks a segment");
    cairn_status status = check_bundle(tier, &fetch->inventory, bundle, error);
    if (status != CAIRN_OK) return status;
    size_t count = inventory_holders(&fetch->inventory, bundle, fetch->found);
    count = add_silent_sites(tier, fetch->found, count);
    sources->sites = arena_copy(&fetch->arena, fetch->found, count * sizeof *fetch->found);
    if (sources->sites == NULL) return fail_memory(error);
    sources->count = count;
    sources->nearest = (size_t)tier_group(tier)->rank + slot;
    for (size_t i = 0; i < count; i++) {
        if (tier_volume(tier, sources->sites[i]) != NULL) sources->nearest = i;
    }
    return CAIRN_OK;
}

static cairn_status add_pieces(struct fetch *fetch, const struct target *target,
                               const struct shard *shard, cairn_error *error) {
    const struct layout *layout = &tier_index(fetch->tier)->layout;
    struct slice slice;
    for (bool more = slice_first(layout, target->source, shard, target->box, &slice); more;
         more = slice_next(layout, &slice)) {
        struct piece piece = {target, shard, slice.chunk.number, (uint32_t)slice_bytes(&slice),
                              .slot =
                                  shard_writer(layout, target->source, shard, slice.chunk.number)};
        cairn_status status = find_sources(fetch, piece.slot, error);
        if (status == CAIRN_DAMAGED) {
            error_append(error, "; it holds part of \"%s\"", target->source->spec.name);
            error->rank = NO_RANK_TO_BLAME;
        }
        if (status != CAIRN_OK) return status;
        if (!target->covered) put_bytes(&fetch->pieces, &piece, sizeof piece);
        piece.compares = true;
        if (target->compared) put_bytes(&fetch->comparisons, &piece, sizeof piece);
        if (fetch->pieces.failed || fetch->comparisons.failed) return fail_memory(error);
        fetch->progress.total +=
            (uint64_t)piece.size * (!target->covered + (unsigned)target->compared);
    }
    return CAIRN_OK;
}

static cairn_status plan_pieces(struct fetch *fetch, cairn_error *error) {
    const struct binding *binding = fetch->fetching->binding;
    fetch->sources = arena_new(&fetch->arena, struct sources, tier_index(fetch->tier)->table.slots);
    fetch->found = arena_new(&fetch->arena, uint32_t, tier_site_count(fetch->tier));
    cairn_status status = fetch->arena.failed ? fail_memory(error) : CAIRN_OK;
    for (size_t w = 0; w < binding->count && status == CAIRN_OK; w++) {
        const struct target *target = &binding->targets[w];
        for (size_t s = 0; s < target->shard_count && status == CAIRN_OK; s++) {
            status = add_pieces(fetch, target, &target->shards[s], error);
        }
    }
    return status;
}

/* A rank reads from the directory it sees. But all ranks take a chunk that several want from the
 * same site, whose page cache then has the disk read it once. */
static void route(const struct fetch *fetch, struct piece *piece, size_t round) {
    struct tier *tier = fetch->tier;
    const struct sources *sources = &fetch->sources[piece->slot];
    size_t tensor = (size_t)(piece->target->source - tier_index(tier)->layout.tensors);
    size_t first = piece->target->popular ? tensor + piece->number / POPULAR_RUN : sources->nearest;
    piece->site = sources->sites[(first + round) % sources->count];
    int server = tier_volume(tier, piece->site) != NULL ? tier_group(tier)->rank
                                                        : tier_site(tier, piece->site)->leader;
    piece->turn = relay_turn(tier_group(tier), server, tier_group(tier)->rank);
}

/* By turn, and then as they lie in their files. */
static int compare_pieces(const void *left, const void *right) {
    const struct piece *a = left;
    const struct piece *b = right;
    int order = a->turn - b->turn;
    if (order == 0) order = compare_u64(a->slot, b->slot);
    if (order == 0) order = compare_u64((uintptr_t)a->target->source, (uintptr_t)b->target->source);
    if (order == 0) order = compare_u64((uintptr_t)a->shard, (uintptr_t)b->shard);
    return order != 0 ? order : compare_u64(a->number, b->number);
}

struct round {
    struct piece *pieces;
    size_t count;
    size_t local; /* The first so many are read by this rank. */
    struct read_pool here;
    struct read_pool peers;
    cairn_status status; /* Of `here`. */
    cairn_error error;
};

static void *read_here(void *context) {
    struct round *round = context;
    round->status = read_pool_run(&round->here, round->pieces, round->local, &round->error);
    return NULL;
}

/* The disk is read on another thread while this one, which may own the group, uses the network. */
static cairn_status read_round(struct fetch *fetch, struct round *round, bool with_peers,
                               cairn_error *damage, cairn_error *error) {
    struct tier *tier = fetch->tier;
    uint64_t iteration = fetch->fetching->version->iteration;
    bool casts = fetch->fetching->binding->casts;
    uint8_t *memory = handle_scratch(tier_handle(tier))->data;
    size_t share = read_pool_memory(tier, casts);
    read_pool_begin(&round->here, tier, iteration, casts, memory, &fetch->progress);
    read_pool_begin(&round->peers, tier, iteration, casts, memory + share, &fetch->progress);

    /* Two threads must not write the same bytes. */
    round->here.one_thread = fetch->fetching->binding->overlaps;
    pthread_t thread;
    bool apart = with_peers && round->local > 0 && !round->here.one_thread &&
                 thread_start(&thread, read_here, round);
    cairn_status status = CAIRN_OK;
    if (with_peers) {
        status = exchange_pieces(&round->peers, round->pieces + round->local,
                                 round->count - round->local, memory + 2 * share, error);
    }
    if (apart) {
        pthread_join(thread, NULL);
    } else {
        read_here(round);
    }
    if (status == CAIRN_OK && round->status != CAIRN_OK) {
        status = round->status;
        *error = round->error;
    }
    *damage = round->here.damage.status != CAIRN_OK ? round->here.damage : round->peers.damage;
    status = read_pool_end(&round->here, status, error);
    return read_pool_end(&round->peers, status, error);
}

static cairn_status run_round(struct fetch *fetch, size_t number, cairn_error *damage,
                              cairn_error *error) {
    struct round round = {.pieces = buffer_items(&fetch->pieces, struct piece),
                          .count = buffer_count(&fetch->pieces, struct piece)};
    for (size_t i = 0; i < round.count; i++) {
        route(fetch, &round.pieces[i], number);
        round.local += round.pieces[i].turn == 0;
    }
    sort(round.pieces, round.count, sizeof *round.pieces, compare_pieces);
    uint64_t remote = round.count - round.local;
    cairn_status status = group_sum(tier_group(fetch->tier), CAIRN_OK, &remote, error);
    if (status != CAIRN_OK) return status;
    return group_vote(tier_group(fetch->tier), read_round(fetch, &round, remote > 0, damage, error),
                      error);
}

/* Drop the pieces that are done. Returns how many of the others have no site left to try. */
static uint64_t keep_missing(struct fetch *fetch, size_t rounds_done) {
    struct piece *pieces = buffer_items(&fetch->pieces, struct piece);
    size_t kept = 0;
    uint64_t hopeless = 0;
    for (size_t i = 0; i < buffer_count(&fetch->pieces, struct piece); i++) {
        if (pieces[i].done) continue;
        hopeless += rounds_done >= min_u64(fetch->sources[pieces[i].slot].count, MOST_ROUNDS);
        pieces[kept++] = pieces[i];
    }
    fetch->pieces.size = kept * sizeof *pieces;
    return hopeless;
}

static cairn_status run_rounds(struct fetch *fetch, cairn_error *error) {
    struct group *group = tier_group(fetch->tier);
    for (size_t round = 0;; round++) {
        cairn_error damage = {0};
        cairn_status status = run_round(fetch, round, &damage, error);
        if (status != CAIRN_OK) return status;
        uint64_t hopeless = keep_missing(fetch, round + 1);
        uint64_t missing = fetch->pieces.size;
        status = group_sum(group, CAIRN_OK, &missing, error);
        if (status != CAIRN_OK || missing == 0) return status;

        status = group_sum(group, CAIRN_OK, &hopeless, error);
        if (status == CAIRN_OK) status = group_vote(group, damage.status, &damage);
        if (status == CAIRN_OK)
            status = fail(&damage, CAIRN_DAMAGED, "a piece was lost in transit");
        if (status != CAIRN_DAMAGED || hopeless > 0) {
            *error = group_is_broken(group) ? group->broken : damage;
            return status;
        }
        tier_note_damage(fetch->tier, true);
        handle_warn(tier_handle(fetch->tier), "%s; turned to another copy", damage.message);
    }
}

static cairn_status run_comparisons(struct fetch *fetch, cairn_error *error) {
    buffer_free(&fetch->pieces);
    fetch->pieces = fetch->comparisons;
    fetch->comparisons = (struct buffer){0};
    uint64_t any = fetch->pieces.size;
    cairn_status status = group_sum(tier_group(fetch->tier), CAIRN_OK, &any, error);
    return status == CAIRN_OK && any > 0 ? run_rounds(fetch, error) : status;
}

cairn_status fetch_targets(struct fetch_request *fetching, cairn_error *error) {
    struct tier *tier = fetching->tier;
    struct fetch fetch = {fetching, tier, .progress.handle = tier_handle(tier)};
    struct required_files needs = {0};
    required_files_add(&needs, fetching->version, &tier_index(tier)->table);
    struct inventory_request request = {tier_sites(tier), tier_site_count(tier), .needs = &needs};
    cairn_status status = inventory_gather(tier, CAIRN_OK, &request, &fetch.inventory, error);
    if (status == CAIRN_OK) {
        size_t memory = 2 * read_pool_memory(tier, fetching->binding->casts) + 2 * PEER_BLOCK;
        status = plan_pieces(&fetch, error);
        if (status == CAIRN_OK) {
            status = staging_reserve(handle_scratch(tier_handle(tier)), memory,
                                     fetching->events->device, error);
        }
        if (status == CAIRN_OK) status = stream_events_wait(fetching->events, error);
        status = group_vote(tier_group(tier), status, error);
    }
    if (status == CAIRN_OK) {
        fetching->buffers_changed = true;
        status = run_rounds(&fetch, error);
    }
    if (status == CAIRN_OK) status = run_comparisons(&fetch, error);
    required_files_free(&needs);
    inventory_free(&fetch.inventory);
    buffer_free(&fetch.comparisons);
    buffer_free(&fetch.pieces);
    arena_free(&fetch.arena);
    return status;
}
