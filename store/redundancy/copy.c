#include "redundancy/copy.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "format/incoming_file.h"
#include "format/store_files.h"

enum { BLOCK_BYTES = 4 << 20, MOST_ROUNDS = 16 };

/* A transfer that this rank takes part in, and the turn of the relay in which it does. */
struct route {
    const struct transfer *transfer;
    int peer;
    int turn;
};

/* This rank's routes in one direction, in the order of their turns, and how far it has come. */
struct stream {
    struct buffer routes;
    size_t next;
    uint64_t offset;
};

struct relay_state {
    struct copy_job *job;
    struct stream out;
    struct stream in;
    struct volume_file *source; /* The file that is being sent. */
    struct incoming_file incoming;
    struct buffer damaged; /* Encoded copies. */
    struct progress progress;
    cairn_status status;
    cairn_error error;
};

/* A file cut to nothing still takes one block, so that its receiver finds it damaged. */
static uint64_t length_of(const struct transfer *transfer) {
    return max_u64(transfer->from.size, 1);
}

static const struct transfer *current(const struct stream *stream) {
    return buffer_items(&stream->routes, struct route)[stream->next].transfer;
}

static size_t next_block(const struct stream *stream, int peer) {
    if (stream->next == buffer_count(&stream->routes, struct route)) return 0;
    if (buffer_items(&stream->routes, struct route)[stream->next].peer != peer) return 0;
    return min_u64(BLOCK_BYTES, length_of(current(stream)) - stream->offset);
}

/* True if that was the file's last block. */
static bool advance(struct stream *stream, size_t size) {
    stream->offset += size;
    if (stream->offset < length_of(current(stream))) return false;
    stream->offset = 0;
    stream->next++;
    return true;
}

/* What cannot be read is sent as zeros, which the receiver's check refuses. */
static size_t fill(void *context, int peer, uint8_t *block) {
    struct relay_state *state = context;
    size_t size = next_block(&state->out, peer);
    if (size == 0) return 0;
    const struct copy *from = &current(&state->out)->from;
    const char *to = state->job->sites[current(&state->out)->to].address;
    cairn_error error;
    cairn_status status = CAIRN_DAMAGED;
    if (state->out.offset == 0) {
        struct file_label label = {tier_catalog(state->job->tier)->store, from->file};
        status = incoming_file_open_source(state->job->sites[from->site].volume, to, label,
                                           &state->source, &error);
    }
    if (state->source != NULL)
        status = read_for_copy(state->source, state->out.offset, block, size, &error);
    if (status != CAIRN_OK) memset(block, 0, size);
    bool is_fault_of_copy = status == CAIRN_DAMAGED || status == CAIRN_NOT_FOUND;
    if (status != CAIRN_OK && !is_fault_of_copy && state->status == CAIRN_OK) {
        state->status = status;
        state->error = error;
    }
    if (advance(&state->out, size) || (status != CAIRN_OK && !volume_traits(to).reads_drafts)) {
        volume_close_file(state->source);
        state->source = NULL;
    }
    return size;
}

static size_t expect(void *context, int peer) {
    return next_block(&((struct relay_state *)context)->in, peer);
}

static void drain(void *context, const uint8_t *block, size_t size) {
    struct relay_state *state = context;
    struct tier *tier = state->job->tier;
    const struct transfer *transfer = current(&state->in);
    bool first = state->in.offset == 0;
    bool last = advance(&state->in, size);
    cairn_status status = state->status;
    cairn_error *error = &state->error;
    if (status == CAIRN_OK && first) {
        struct file_label label = {tier_catalog(tier)->store, transfer->file};
        struct volume *volume = state->job->sites[transfer->to].volume;
        status = incoming_file_begin(&state->incoming, volume, label, state->job->epoch,
                                     transfer->from.size, error);
    }
    if (status == CAIRN_OK) status = incoming_file_append(&state->incoming, block, size, error);
    if (status == CAIRN_OK && last) {
        status = incoming_file_finish(&state->incoming, tier_options(tier)->threads, error);
    }
    if (status == CAIRN_DAMAGED) {
        put_copy(&state->damaged, transfer->from);
    } else {
        state->status = status;
    }
    progress_add(&state->progress, size);
}

static int compare_routes(const void *left, const void *right) {
    const struct route *a = left;
    const struct route *b = right;
    return a->turn != b->turn ? a->turn - b->turn
                              : compare_u64((uintptr_t)a->transfer, (uintptr_t)b->transfer);
}

static cairn_status find_routes(struct relay_state *state, const struct buffer *transfers,
                                cairn_error *error) {
    const struct group *group = tier_group(state->job->tier);
    const struct site *sites = state->job->sites;
    for (size_t i = 0; i < buffer_count(transfers, struct transfer); i++) {
        const struct transfer *transfer = &buffer_items(transfers, struct transfer)[i];
        int from = sites[transfer->from.site].leader;
        int to = sites[transfer->to].leader;
        struct route out = {transfer, to, relay_turn(group, from, to)};
        struct route in = {transfer, from, out.turn};
        if (from == group->rank) put_bytes(&state->out.routes, &out, sizeof out);
        if (to == group->rank) put_bytes(&state->in.routes, &in, sizeof in);
        if (to == group->rank) state->progress.total += length_of(transfer);
    }
    struct buffer *lists[] = {&state->out.routes, &state->in.routes};
    for (size_t i = 0; i < 2; i++) {
        if (lists[i]->failed) return fail_memory(error);
        sort(lists[i]->data, buffer_count(lists[i], struct route), sizeof(struct route),
             compare_routes);
    }
    return CAIRN_OK;
}

/* Adds the sources that proved damaged to `damaged`. */
static cairn_status run_transfers(struct copy_job *job, const struct buffer *transfers,
                                  struct inventory *damaged, cairn_error *error) {
    struct tier *tier = job->tier;
    struct staging *scratch = handle_scratch(tier_handle(tier));
    struct relay_state state = {job, .progress.handle = tier_handle(tier)};
    cairn_status status = find_routes(&state, transfers, error);
    if (status == CAIRN_OK) status = staging_reserve(scratch, 2 * BLOCK_BYTES, NO_DEVICE, error);
    status = group_vote(tier_group(tier), status, error);
    if (status == CAIRN_OK) {
        struct relay relay = {&state, scratch->data, scratch->data + BLOCK_BYTES,
                              fill,   expect,        drain};
        status = group_relay(tier_group(tier), &relay, error);
        if (status == CAIRN_OK && state.status != CAIRN_OK) {
            *error = state.error;
            status = state.status;
        }
        incoming_file_abandon(&state.incoming);
        status = inventory_share(tier, status, &state.damaged, job->site_count, damaged, error);
    }
    volume_close_file(state.source);
    buffer_free(&state.damaged);
    buffer_free(&state.out.routes);
    buffer_free(&state.in.routes);
    return status;
}

static cairn_status make_plan(struct copy_job *job, const struct inventory *inventory,
                              struct placement *placement, cairn_error *error) {
    uint64_t *domains = calloc(job->site_count + 1, sizeof *domains);
    if (domains == NULL) return fail_memory(error);
    for (size_t i = 0; i < job->site_count; i++) domains[i] = job->sites[i].domain;
    placement_begin(placement, inventory, domains, job->site_count);
    free(domains);
    if (placement->failed) return fail_memory(error);
    cairn_status status = job->plan(job, placement, error);
    return status == CAIRN_OK && placement->failed ? fail_memory(error) : status;
}

static cairn_status note_damaged(struct copy_job *job, const struct inventory *found,
                                 cairn_error *error) {
    struct copies copies = inventory_all(found);
    for (size_t i = 0; i < copies.count; i++) {
        const struct site *site = &job->sites[copies.items[i].site];
        handle_warn(tier_handle(job->tier), "%s on rank %d is damaged, and was not copied",
                    file_address(site->address, copies.items[i].file).text, site->leader);
        inventory_add(&job->damaged, copies.items[i]);
    }
    inventory_sort(&job->damaged);
    return buffer_status(&job->damaged.list, error);
}

/* A damaged copy that has been replaced must count again, or a later round would replace it anew.
 */
static void note_replaced(struct copy_job *job, const struct buffer *transfers,
                          const struct inventory *found) {
    for (size_t i = 0; i < buffer_count(transfers, struct transfer); i++) {
        const struct transfer *transfer = &buffer_items(transfers, struct transfer)[i];
        if (inventory_has(found, transfer->from.file, transfer->from.site)) continue;
        inventory_remove(&job->damaged, transfer->file, transfer->to);
        job->copied++;
    }
}

cairn_status copy_files(struct copy_job *job, cairn_error *error) {
    struct tier *tier = job->tier;
    struct inventory_request request = {job->sites, job->site_count, job->needs, &job->damaged,
                                        true,       job->just_saved};
    cairn_status mine = buffer_status(&job->damaged.list, error);
    for (size_t round = 0;; round++) {
        struct inventory inventory = {0};
        struct inventory found = {0};
        struct placement placement = {0};
        cairn_status status = inventory_gather(tier, mine, &request, &inventory, error);
        if (status == CAIRN_OK) {
            inventory_remove_links(&inventory);
            status = make_plan(job, &inventory, &placement, error);
            status = group_vote(tier_group(tier), status, error);
        }
        if (status == CAIRN_OK && placement.transfers.size > 0) {
            status = run_transfers(job, &placement.transfers, &found, error);
        }
        if (status == CAIRN_OK) note_replaced(job, &placement.transfers, &found);
        bool again = status == CAIRN_OK && inventory_all(&found).count > 0 && !job->once;
        if (again) mine = note_damaged(job, &found, error);
        placement_free(&placement);
        inventory_free(&found);
        inventory_free(&inventory);
        if (!again) return status;
        if (round == MOST_ROUNDS) return fail(error, CAIRN_IO, "copies keep arriving damaged");
    }
}
