/* A load goes in rounds. Each tries one more directory for the pieces that are still missing, so
 * there is only one round unless something is damaged. */
#include "load/fetch.h"

#include "base/numbers.h"
#include "load/file_assembly.h"
#include "load/peer_exchange.h"
#include "load/shard_index.h"
#include "load/update.h"
#include "redundancy/spread.h"
#include "sites/inventory_gather.h"

/* Readers on many hosts see one shared directory as many sites, which are not worth trying all. */
enum { MOST_ROUNDS = 8 };

/* A popular tensor is spread over the sites that have it, in runs of this many chunks. */
enum { POPULAR_RUN = 8 };

/* The sites that have all of one slot's segments. */
struct sources {
    uint32_t *sites;
    size_t count;
    size_t nearest; /* One that this rank sees, if there is any. */
};

struct fetch {
    struct fetch_request *request;
    struct tier *tier;
    struct arena arena;
    struct buffer pieces;
    struct buffer comparisons; /* Pieces that are compared once all those are written. */
    struct inventory inventory;
    struct sources *sources;      /* By slot; found when first needed. */
    uint32_t *found;              /* Room for every site. */
    struct shard_index **indexes; /* By tensor; made when first needed. */
    struct buffer shards; /* Pointers to those that overlap the target that is being planned. */
    struct file_assembly assembly;
    struct progress progress;
    struct read_pool local; /* Reads the pieces that this rank can see. */
    struct read_pool peers; /* Serves and receives the others. */
    uint8_t *peer_blocks;
};

/* A silent site reports no inventory, because it is the same directory as a site that does. */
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
    cairn_status status =
        check_bundle(tier, &fetch->inventory, bundle, tier_index(tier)->layout.ranks, error);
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

static cairn_status find_shards(struct fetch *fetch, const struct target *target,
                                cairn_error *error) {
    fetch->shards.size = 0;
    if (target->shard_count == 1) {
        put_bytes(&fetch->shards, &target->shards, sizeof(const struct shard *));
    } else {
        const struct layout *layout = &tier_index(fetch->tier)->layout;
        struct shard_index **index = &fetch->indexes[target->source - layout->tensors];
        if (*index == NULL) *index = shard_index_new(&fetch->arena, target->source);
        if (*index == NULL) return fail_memory(error);
        shard_index_find(*index, target->box, &fetch->shards);
    }
    return buffer_status(&fetch->shards, error);
}

static cairn_status add_shard_pieces(struct fetch *fetch, const struct target *target,
                                     const struct shard *shard, cairn_error *error) {
    const struct layout *layout = &tier_index(fetch->tier)->layout;
    struct slice slice;
    for (bool more = slice_first(layout, target->source, shard, target->box, &slice); more;
         more = slice_next(layout, &slice)) {
        struct piece piece = {target, shard, slice.chunk.number,
                              .size = (uint32_t)slice_bytes(&slice)};
        piece.slot = shard_writer(layout, target->source, shard, piece.number);
        cairn_status status = find_sources(fetch, piece.slot, error);
        if (status == CAIRN_DAMAGED) {
            error_append(error, "; it holds part of \"%s\"", target->source->spec.name);
            error->rank = NO_RANK_TO_BLAME;
        }
        if (status != CAIRN_OK) return status;
        if (!target->covered) put_bytes(&fetch->pieces, &piece, sizeof piece);
        piece.compares = true;
        if (target->compared) put_bytes(&fetch->comparisons, &piece, sizeof piece);
    }
    return fetch->pieces.failed || fetch->comparisons.failed ? fail_memory(error) : CAIRN_OK;
}

/* CAIRN_DAMAGED if no site has the segments of one of them. */
static cairn_status add_pieces(struct fetch *fetch, const struct target *target,
                               cairn_error *error) {
    cairn_status status = find_shards(fetch, target, error);
    const struct shard **shards = buffer_items(&fetch->shards, const struct shard *);
    size_t count = buffer_count(&fetch->shards, const struct shard *);
    for (size_t i = 0; i < count && status == CAIRN_OK; i++) {
        status = add_shard_pieces(fetch, target, shards[i], error);
    }
    return status;
}

static cairn_status plan_target(struct fetch *fetch, const struct target *target,
                                cairn_error *error) {
    size_t earlier_pieces = fetch->pieces.size;
    cairn_status status = add_pieces(fetch, target, error);
    uint64_t bytes =
        shape_bytes(target->source->spec.dtype, target->source->spec.ndim, target->box.extent);
    fetch->progress.total += bytes * (!target->covered + (unsigned)target->compared);
    for (size_t i = 0; i < buffer_count(&fetch->shards, const struct shard *); i++) {
        if (!needs_assembly(target, buffer_items(&fetch->shards, const struct shard *)[i]))
            continue;
        /* Its pieces have shown that its data is present. Its bands will have pieces of their own.
         */
        fetch->pieces.size = earlier_pieces;
        put_bytes(&fetch->assembly.targets, &target, sizeof(const struct target *));
        break;
    }
    return status;
}

static cairn_status plan_pieces(struct fetch *fetch, cairn_error *error) {
    const struct binding *binding = fetch->request->binding;
    fetch->sources = arena_new(&fetch->arena, struct sources, tier_index(fetch->tier)->table.slots);
    fetch->found = arena_new(&fetch->arena, uint32_t, tier_site_count(fetch->tier));
    fetch->indexes =
        arena_new(&fetch->arena, struct shard_index *, tier_index(fetch->tier)->layout.count);
    cairn_status status = fetch->arena.failed ? fail_memory(error) : CAIRN_OK;
    for (size_t i = 0; i < binding->count && status == CAIRN_OK; i++) {
        status = plan_target(fetch, &binding->targets[i], error);
    }
    return status;
}

/* Choose the site to read a piece from. A rank prefers the directory that it sees. But all ranks
 * take a popular chunk from one site, so that its disk reads the chunk once and its cache serves
 * the rest. */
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
    size_t local_count; /* The first pieces are read by this rank. */
    struct read_pool *local;
    cairn_status status; /* Of reading those. */
    cairn_error error;
};

static void *read_locally(void *context) {
    struct round *round = context;
    round->status = read_pool_run(round->local, round->pieces, round->local_count, &round->error);
    return NULL;
}

/* The disk is read on another thread while this one, which may own the group, uses the network. */
static cairn_status read_round(struct fetch *fetch, struct round *round, bool with_peers,
                               cairn_error *damage, cairn_error *error) {
    fetch->local.damage.status = fetch->peers.damage.status = CAIRN_OK;
    pthread_t thread;
    bool has_thread = with_peers && round->local_count > 0 && !fetch->local.one_thread &&
                      thread_start(&thread, read_locally, round);
    cairn_status status = CAIRN_OK;
    if (with_peers) {
        status = exchange_pieces(&fetch->peers, round->pieces + round->local_count,
                                 round->count - round->local_count, fetch->peer_blocks, error);
    }
    if (has_thread) {
        pthread_join(thread, NULL);
    } else {
        read_locally(round);
    }
    if (status == CAIRN_OK && round->status != CAIRN_OK) {
        status = round->status;
        *error = round->error;
    }
    *damage = fetch->local.damage.status != CAIRN_OK ? fetch->local.damage : fetch->peers.damage;
    return status;
}

static cairn_status run_round(struct fetch *fetch, size_t number, cairn_error *damage,
                              cairn_error *error) {
    struct round round = {.pieces = buffer_items(&fetch->pieces, struct piece),
                          .count = buffer_count(&fetch->pieces, struct piece),
                          .local = &fetch->local};
    for (size_t i = 0; i < round.count; i++) {
        route(fetch, &round.pieces[i], number);
        round.local_count += round.pieces[i].turn == 0;
    }
    sort(round.pieces, round.count, sizeof *round.pieces, compare_pieces);
    uint64_t remote = round.count - round.local_count;
    cairn_status status = group_sum(tier_group(fetch->tier), CAIRN_OK, &remote, error);
    if (status != CAIRN_OK) return status;
    return group_vote(tier_group(fetch->tier), read_round(fetch, &round, remote > 0, damage, error),
                      error);
}

/* Drop the pieces that are done. Returns how many of the others have no site left to try. */
static uint64_t keep_missing(struct fetch *fetch, size_t rounds_done) {
    struct piece *pieces = buffer_items(&fetch->pieces, struct piece);
    size_t kept = 0;
    uint64_t exhausted = 0;
    for (size_t i = 0; i < buffer_count(&fetch->pieces, struct piece); i++) {
        if (pieces[i].done) continue;
        exhausted += rounds_done >= min_u64(fetch->sources[pieces[i].slot].count, MOST_ROUNDS);
        pieces[kept++] = pieces[i];
    }
    fetch->pieces.size = kept * sizeof *pieces;
    return exhausted;
}

static cairn_status run_rounds(struct fetch *fetch, cairn_error *error) {
    struct group *group = tier_group(fetch->tier);
    for (size_t round = 0;; round++) {
        cairn_error damage = {0};
        cairn_status status = run_round(fetch, round, &damage, error);
        if (status != CAIRN_OK) return status;
        uint64_t exhausted = keep_missing(fetch, round + 1);
        uint64_t missing = fetch->pieces.size;
        status = group_sum(group, CAIRN_OK, &missing, error);
        if (status != CAIRN_OK || missing == 0) return status;

        status = group_sum(group, CAIRN_OK, &exhausted, error);
        if (status == CAIRN_OK) status = group_vote(group, damage.status, &damage);
        if (status == CAIRN_OK)
            status = fail(&damage, CAIRN_DAMAGED, "a piece was lost in transit");
        if (status != CAIRN_DAMAGED || exhausted > 0) {
            *error = group_is_broken(group) ? group->broken : damage;
            return status;
        }
        tier_note_damage(fetch->tier, true);
        handle_warn(tier_handle(fetch->tier), "%s; turned to another copy", damage.message);
    }
}

/* Targets that are assembled are read in full, and count as changed. */
static cairn_status run_update(struct fetch *fetch, cairn_error *error) {
    const struct fetch_request *request = fetch->request;
    struct group *group = tier_group(fetch->tier);
    struct piece *pieces = buffer_items(&fetch->pieces, struct piece);
    size_t count = buffer_count(&fetch->pieces, struct piece);
    for (size_t i = 0; i < count; i++) route(fetch, &pieces[i], 0);
    sort(pieces, count, sizeof *pieces, compare_pieces);
    struct update update = {.pool = &fetch->local};
    cairn_status status = group_vote(group, update_begin(&update, &fetch->pieces, error), error);
    if (status == CAIRN_OK) status = run_rounds(fetch, error);
    if (status == CAIRN_OK) {
        status = update_finish(&update, request->binding, request->changed, error);
        status = group_vote(group, status, error);
    }
    const struct buffer *assembled = &fetch->assembly.targets;
    for (size_t i = 0; i < buffer_count(assembled, const struct target *); i++) {
        const struct target *target = buffer_items(assembled, const struct target *)[i];
        request->changed[target - request->binding->targets] = true;
    }
    update_free(&update);
    return status;
}

static cairn_status run_comparisons(struct fetch *fetch, cairn_error *error) {
    buffer_free(&fetch->pieces);
    fetch->pieces = fetch->comparisons;
    fetch->comparisons = (struct buffer){0};
    uint64_t any = fetch->pieces.size;
    cairn_status status = group_sum(tier_group(fetch->tier), CAIRN_OK, &any, error);
    return status == CAIRN_OK && any > 0 ? run_rounds(fetch, error) : status;
}

static cairn_status run_assembly(struct fetch *fetch, cairn_error *error) {
    struct file_assembly *assembly = &fetch->assembly;
    for (cairn_status status = CAIRN_OK;; status = file_assembly_write(assembly, error)) {
        if (status == CAIRN_OK) status = file_assembly_next(assembly, error);
        uint64_t bands = buffer_count(&assembly->bands, struct band);
        for (size_t i = 0; i < bands && status == CAIRN_OK; i++) {
            status =
                add_pieces(fetch, &buffer_items(&assembly->bands, struct band)[i].target, error);
        }
        status = group_sum(tier_group(fetch->tier), status, &bands, error);
        if (status == CAIRN_OK && bands > 0) status = run_rounds(fetch, error);
        if (status != CAIRN_OK || bands == 0) return status;
    }
}

/* Local. The staging memory has the local pool's and then, in a job, the peers' and two blocks. */
static cairn_status reserve_memory(const struct fetch *fetch, cairn_error *error) {
    struct handle *handle = tier_handle(fetch->tier);
    size_t size = read_pool_memory(fetch->tier, fetch->request->binding);
    if (handle_group(handle)->size > 1) size = 2 * (size + PEER_BLOCK);
    cairn_status status =
        staging_reserve(handle_scratch(handle), size, fetch->request->events->device, error);
    const char *warning = staging_take_warning(handle_scratch(handle));
    if (warning != NULL) handle_warn(handle, "%s", warning);
    return status;
}

static cairn_status fill_targets(struct fetch *fetch, cairn_error *error) {
    struct tier *tier = fetch->tier;
    const struct binding *binding = fetch->request->binding;
    uint64_t iteration = fetch->request->version->iteration;
    uint8_t *memory = handle_scratch(tier_handle(tier))->data;
    size_t pool_size = read_pool_memory(tier, binding);
    bool has_peers = tier_group(tier)->size > 1;
    read_pool_begin(&fetch->local, tier, iteration, binding, memory, &fetch->progress);
    if (has_peers) {
        read_pool_begin(&fetch->peers, tier, iteration, binding, memory + pool_size,
                        &fetch->progress);
        fetch->peer_blocks = memory + 2 * pool_size;
    }
    cairn_status status = (fetch->request->changed != NULL ? run_update : run_rounds)(fetch, error);
    if (status == CAIRN_OK) status = run_assembly(fetch, error);
    if (status == CAIRN_OK) status = run_comparisons(fetch, error);
    read_pool_end(&fetch->local);
    if (has_peers) read_pool_end(&fetch->peers);
    return status;
}

cairn_status fetch_targets(struct fetch_request *request, cairn_error *error) {
    struct tier *tier = request->tier;
    struct fetch fetch = {request, tier, .progress.handle = tier_handle(tier)};
    struct required_files needs = {0};
    required_files_add(&needs, request->version, &tier_index(tier)->table);
    struct inventory_request query = {tier_sites(tier), tier_site_count(tier), .needs = &needs};
    cairn_status status = inventory_gather(tier, CAIRN_OK, &query, &fetch.inventory, error);
    if (status == CAIRN_OK) {
        status = plan_pieces(&fetch, error);
        if (status == CAIRN_OK) status = reserve_memory(&fetch, error);
        if (status == CAIRN_OK) status = stream_events_wait(request->events, error);
        status = group_vote(tier_group(tier), status, error);
    }
    if (status == CAIRN_OK) {
        request->buffers_changed = true;
        status = fill_targets(&fetch, error);
    }
    if (status == CAIRN_OK && request->checks_copies)
        spread_warn_if_short(tier, &fetch.inventory, required_versions(&needs));
    required_files_free(&needs);
    inventory_free(&fetch.inventory);
    buffer_free(&fetch.comparisons);
    buffer_free(&fetch.pieces);
    buffer_free(&fetch.shards);
    file_assembly_free(&fetch.assembly);
    arena_free(&fetch.arena);
    return status;
}
