#include "redundancy/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/numbers.h"
#include "format/incoming_file.h"
#include "volume/directory.h"
#include "volume/io.h"

enum { BLOCK_BYTES = 4 << 20, MOST_ROUNDS = 16 };

/* This rank's transfers in one direction, in the order of the relay's turns. */
struct leg {
    const struct transfer *transfer;
    int peer;
    int turn;
};

struct stream {
    struct buffer legs;
    size_t next;
    uint64_t offset;
};

struct courier {
    struct copying *copying;
    struct stream out;
    struct stream in;
    int source;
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
    return buffer_items(&stream->legs, struct leg)[stream->next].transfer;
}

static size_t next_block(const struct stream *stream, int peer) {
    if (stream->next == buffer_count(&stream->legs, struct leg)) return 0;
    if (buffer_items(&stream->legs, struct leg)[stream->next].peer != peer) return 0;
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
    struct courier *courier = context;
    size_t size = next_block(&courier->out, peer);
    if (size == 0) return 0;
    const struct copy *from = &current(&courier->out)->from;
    struct path path = path_of(courier->copying->sites[from->site].path, from->file);
    if (courier->out.offset == 0) courier->source = open(path.text, O_RDONLY | O_CLOEXEC);
    int code = courier->out.offset == 0 ? errno : EIO;
    if (courier->source >= 0) code = read_at(courier->source, block, size, courier->out.offset);
    if (code != 0) {
        memset(block, 0, size);
        cairn_error error;
        if (fail_read(&error, code, path.text) != CAIRN_DAMAGED && courier->status == CAIRN_OK) {
            courier->status = error.status;
            courier->error = error;
        }
    }
    if (advance(&courier->out, size) && courier->source >= 0) {
        (void)close(courier->source);
        courier->source = -1;
    }
    return size;
}

static size_t expect(void *context, int peer) {
    return next_block(&((struct courier *)context)->in, peer);
}

static void drain(void *context, const uint8_t *block, size_t size) {
    struct courier *courier = context;
    cairn_store *store = courier->copying->store;
    const struct transfer *transfer = current(&courier->in);
    bool first = courier->in.offset == 0;
    bool last = advance(&courier->in, size);
    cairn_status status = courier->status;
    cairn_error *error = &courier->error;
    if (status == CAIRN_OK && first) {
        struct file_label label = {store->catalog.store, transfer->file};
        const char *directory = courier->copying->sites[transfer->to].path;
        status = incoming_file_begin(&courier->incoming, directory, label, error);
    }
    if (status == CAIRN_OK) status = incoming_file_append(&courier->incoming, block, size, error);
    if (status == CAIRN_OK && last) {
        status = incoming_file_finish(&courier->incoming, store->options.threads, error);
    }
    if (status == CAIRN_DAMAGED) {
        put_copy(&courier->damaged, transfer->from);
    } else {
        courier->status = status;
    }
    progress_add(&courier->progress, size);
}

static int compare_legs(const void *left, const void *right) {
    const struct leg *a = left;
    const struct leg *b = right;
    return a->turn != b->turn ? a->turn - b->turn
                              : compare_u64((uintptr_t)a->transfer, (uintptr_t)b->transfer);
}

static cairn_status find_legs(struct courier *courier, const struct buffer *transfers,
                              cairn_error *error) {
    const struct group *group = courier->copying->store->group;
    const struct site *sites = courier->copying->sites;
    for (size_t i = 0; i < buffer_count(transfers, struct transfer); i++) {
        const struct transfer *transfer = &buffer_items(transfers, struct transfer)[i];
        int from = sites[transfer->from.site].leader;
        int to = sites[transfer->to].leader;
        struct leg out = {transfer, to, relay_turn(group, from, to)};
        struct leg in = {transfer, from, out.turn};
        if (from == group->rank) put_bytes(&courier->out.legs, &out, sizeof out);
        if (to == group->rank) put_bytes(&courier->in.legs, &in, sizeof in);
        if (to == group->rank) courier->progress.total += length_of(transfer);
    }
    struct buffer *lists[] = {&courier->out.legs, &courier->in.legs};
    for (size_t i = 0; i < 2; i++) {
        if (lists[i]->failed) return fail_memory(error);
        sort(lists[i]->data, buffer_count(lists[i], struct leg), sizeof(struct leg), compare_legs);
    }
    return CAIRN_OK;
}

/* Adds the sources that proved damaged to `damaged`. */
static cairn_status carry(struct copying *copying, const struct buffer *transfers,
                          struct inventory *damaged, cairn_error *error) {
    cairn_store *store = copying->store;
    struct staging *scratch = &store->common->scratch;
    struct courier courier = {copying, .source = -1, .incoming.fd = -1, .progress.store = store};
    cairn_status status = find_legs(&courier, transfers, error);
    if (status == CAIRN_OK) status = staging_reserve(scratch, 2 * BLOCK_BYTES, NO_DEVICE, error);
    status = group_vote(store->group, status, error);
    if (status == CAIRN_OK) {
        struct relay relay = {&courier, scratch->data, scratch->data + BLOCK_BYTES,
                              fill,     expect,        drain};
        status = group_relay(store->group, &relay, error);
        if (status == CAIRN_OK && courier.status != CAIRN_OK) {
            *error = courier.error;
            status = courier.status;
        }
        incoming_file_abandon(&courier.incoming);
        status = share_copies(store, status, &courier.damaged, copying->site_count, damaged, error);
    }
    if (courier.source >= 0) (void)close(courier.source);
    buffer_free(&courier.damaged);
    buffer_free(&courier.out.legs);
    buffer_free(&courier.in.legs);
    return status;
}

static cairn_status make_plan(struct copying *copying, const struct inventory *inventory,
                              struct placement *placement, cairn_error *error) {
    uint64_t *domains = calloc(copying->site_count + 1, sizeof *domains);
    if (domains == NULL) return fail_memory(error);
    for (size_t i = 0; i < copying->site_count; i++) domains[i] = copying->sites[i].domain;
    placement_begin(placement, inventory, domains, copying->site_count);
    free(domains);
    if (placement->failed) return fail_memory(error);
    cairn_status status = copying->plan(copying, placement, error);
    return status == CAIRN_OK && placement->failed ? fail_memory(error) : status;
}

static cairn_status set_aside(struct copying *copying, const struct inventory *found,
                              cairn_error *error) {
    struct copies copies = inventory_all(found);
    for (size_t i = 0; i < copies.count; i++) {
        const struct site *site = &copying->sites[copies.items[i].site];
        store_warn(copying->store, "%s on rank %d is damaged, and was not copied",
                   path_of(site->path, copies.items[i].file).text, site->leader);
        inventory_add(&copying->damaged, copies.items[i]);
    }
    inventory_sort(&copying->damaged);
    return buffer_status(&copying->damaged.list, error);
}

/* A damaged copy that has been replaced must count again, or a later round would replace it anew.
 */
static void forgive(struct copying *copying, const struct buffer *transfers,
                    const struct inventory *found) {
    for (size_t i = 0; i < buffer_count(transfers, struct transfer); i++) {
        const struct transfer *transfer = &buffer_items(transfers, struct transfer)[i];
        if (inventory_has(found, transfer->from.file, transfer->from.site)) continue;
        inventory_remove(&copying->damaged, transfer->file, transfer->to);
        copying->copied++;
    }
}

cairn_status copy_files(struct copying *copying, cairn_error *error) {
    cairn_store *store = copying->store;
    struct stock_request request = {copying->sites, copying->site_count,
                                    copying->needs, &copying->damaged,
                                    true,           copying->just_saved};
    cairn_status mine = buffer_status(&copying->damaged.list, error);
    for (size_t round = 0;; round++) {
        struct inventory inventory = {0};
        struct inventory found = {0};
        struct placement placement = {0};
        cairn_status status = take_stock(store, mine, &request, &inventory, error);
        if (status == CAIRN_OK) {
            status = make_plan(copying, &inventory, &placement, error);
            status = group_vote(store->group, status, error);
        }
        if (status == CAIRN_OK && placement.transfers.size > 0) {
            status = carry(copying, &placement.transfers, &found, error);
        }
        if (status == CAIRN_OK) forgive(copying, &placement.transfers, &found);
        bool again = status == CAIRN_OK && inventory_all(&found).count > 0 && !copying->once;
        if (again) mine = set_aside(copying, &found, error);
        placement_free(&placement);
        inventory_free(&found);
        inventory_free(&inventory);
        if (!again) return status;
        if (round == MOST_ROUNDS) return fail(error, CAIRN_IO, "copies keep arriving damaged");
    }
}
