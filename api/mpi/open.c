/* A cairn_group over an MPI communicator.
 *
 * MPI cannot take back a transfer that has begun, yet after a timeout the engine frees its
 * buffers. So MPI is only ever given the channel's own memory, which a failure abandons to it.
 * Messages pass through that memory in pieces that stay in cache, two in flight at once. */
#include "cairn_mpi.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "launcher.h"

enum { PIECE = 512 << 10, DEPTH = 2, POLLS_IN_A_BURST = 32, TAG = 0 };

static const double default_timeout = 1800;

struct channel {
    MPI_Comm comm;
    int ranks;
    bool failed;
    char *memory;
    size_t capacity;
    struct channel *next_abandoned;
};

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Make room for `size` bytes. The memory is kept, since fresh pages are slow to fill. */
static bool reserve(struct channel *channel, size_t size) {
    if (size <= channel->capacity) return true;
    free(channel->memory);
    channel->memory = malloc(size);
    channel->capacity = channel->memory != NULL ? size : 0;
    return channel->memory != NULL;
}

/* ---- Waiting --------------------------------------------------------------------------------- */

struct wait {
    double deadline;
    double last_progress;
    unsigned polls;
};

static double now(void) {
    struct timespec time;
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static struct wait wait_begin(double timeout) {
    double start = now();
    return (struct wait){.deadline = start + timeout, .last_progress = start};
}

/* Pause between two polls. Sleeping for a fixed share of the time already spent idle adds only
 * that share to the latency, and costs next to no CPU in a long wait. */
static cairn_status wait_pause(struct wait *wait) {
    const double longest_spin = 100e-6;
    const double longest_sleep = 1e-3;
    double time = now();
    if (time >= wait->deadline) return CAIRN_TIMEOUT;
    /* Over TCP one poll moves only a few kilobytes, so polls come in bursts. */
    if (++wait->polls % POLLS_IN_A_BURST != 0) return CAIRN_OK;
    double idle = time - wait->last_progress;
    if (idle < longest_spin) {
        (void)sched_yield();
    } else {
        double pause = idle / 16 < longest_sleep ? idle / 16 : longest_sleep;
        (void)nanosleep(&(struct timespec){.tv_nsec = (long)(pause * 1e9)}, NULL);
    }
    return CAIRN_OK;
}

static cairn_status finish_request(MPI_Request *request, double timeout) {
    struct wait wait = wait_begin(timeout);
    cairn_status status = CAIRN_OK;
    while (status == CAIRN_OK) {
        int done = 0;
        if (MPI_Test(request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS) return CAIRN_DISCONNECTED;
        if (done) break;
        status = wait_pause(&wait);
    }
    return status;
}

/* ---- Gathering ------------------------------------------------------------------------------- */

static cairn_status all_gather(void *context, const void *mine, void *all, size_t length,
                               double timeout) {
    struct channel *channel = context;
    if (length == 0) return CAIRN_OK;
    size_t total = length * (size_t)channel->ranks;
    MPI_Request request;
    cairn_status status = CAIRN_DISCONNECTED;
    if (reserve(channel, total + length)) {
        char *own = memcpy(channel->memory + total, mine, length);
        int code = MPI_Iallgather(own, (int)length, MPI_BYTE, channel->memory, (int)length,
                                  MPI_BYTE, channel->comm, &request);
        if (code == MPI_SUCCESS) status = finish_request(&request, timeout);
    }
    if (status == CAIRN_OK) memcpy(all, channel->memory, total);
    channel->failed = status != CAIRN_OK;
    return status;
}

/* ---- Exchanging ------------------------------------------------------------------------------ */

/* One message on its way. Pieces [finished, started) are in flight, each in a slot of `ring`. */
struct transfer {
    cairn_message message;
    bool sending;
    size_t pieces;
    size_t started;
    size_t finished;
    char *ring;
    MPI_Request requests[DEPTH];
};

struct piece {
    char *data;
    char *slot;
    size_t length;
    MPI_Request *request;
};

static struct piece piece_of(struct transfer *transfer, size_t index) {
    return (struct piece){.data = (char *)transfer->message.data + index * PIECE,
                          .slot = transfer->ring + index % DEPTH * PIECE,
                          .length = smaller(PIECE, transfer->message.length - index * PIECE),
                          .request = &transfer->requests[index % DEPTH]};
}

static size_t ring_size(const cairn_message *message) {
    return smaller(message->length, (size_t)DEPTH * PIECE);
}

static size_t memory_for(const cairn_message *messages, size_t count) {
    size_t size = count * sizeof(struct transfer);
    for (size_t i = 0; i < count; i++) size += ring_size(&messages[i]);
    return size;
}

/* Returns the end of the rings that it took. */
static char *lay_out(struct transfer *transfers, const cairn_message *messages, size_t count,
                     bool sending, char *rings) {
    for (size_t i = 0; i < count; i++) {
        transfers[i] = (struct transfer){.message = messages[i],
                                         .sending = sending,
                                         .pieces = (messages[i].length + PIECE - 1) / PIECE,
                                         .ring = rings};
        rings += ring_size(&messages[i]);
    }
    return rings;
}

static bool start_piece(struct transfer *transfer, MPI_Comm comm) {
    struct piece piece = piece_of(transfer, transfer->started);
    int peer = transfer->message.peer;
    int code;
    if (transfer->sending) {
        memcpy(piece.slot, piece.data, piece.length);
        code = MPI_Isend(piece.slot, (int)piece.length, MPI_BYTE, peer, TAG, comm, piece.request);
    } else {
        code = MPI_Irecv(piece.slot, (int)piece.length, MPI_BYTE, peer, TAG, comm, piece.request);
    }
    if (code == MPI_SUCCESS) transfer->started++;
    return code == MPI_SUCCESS;
}

/* Finish the oldest piece, if it is ready. */
static bool poll_piece(struct transfer *transfer) {
    struct piece piece = piece_of(transfer, transfer->finished);
    MPI_Status outcome;
    int done = 0;
    if (MPI_Test(piece.request, &done, &outcome) != MPI_SUCCESS) return false;
    if (!done) return true;
    if (!transfer->sending) {
        int received = 0;
        if (MPI_Get_count(&outcome, MPI_BYTE, &received) != MPI_SUCCESS) return false;
        if ((size_t)received != piece.length) return false;
        memcpy(piece.data, piece.slot, piece.length);
    }
    transfer->finished++;
    return true;
}

static bool advance(struct transfer *transfer, MPI_Comm comm) {
    while (transfer->started < smaller(transfer->pieces, transfer->finished + DEPTH)) {
        if (!start_piece(transfer, comm)) return false;
    }
    return poll_piece(transfer);
}

static cairn_status finish_transfers(struct transfer *transfers, size_t count, MPI_Comm comm,
                                     double timeout) {
    struct wait wait = wait_begin(timeout);
    for (;;) {
        bool progress = false;
        bool pending = false;
        for (struct transfer *transfer = transfers; transfer < transfers + count; transfer++) {
            size_t before = transfer->finished;
            if (before < transfer->pieces && !advance(transfer, comm)) return CAIRN_DISCONNECTED;
            progress |= transfer->finished > before;
            pending |= transfer->finished < transfer->pieces;
        }
        if (!pending) return CAIRN_OK;
        if (progress) wait.last_progress = now();
        if (progress && wait.last_progress < wait.deadline) continue;
        if (wait_pause(&wait) != CAIRN_OK) return CAIRN_TIMEOUT;
    }
}

/* Withdraw what can be withdrawn, so that it does not trouble MPI_Finalize(). */
static void give_up(struct transfer *transfer) {
    for (size_t index = transfer->finished; index < transfer->started; index++) {
        MPI_Request *request = piece_of(transfer, index).request;
        if (*request == MPI_REQUEST_NULL) continue;
        if (!transfer->sending) (void)MPI_Cancel(request);
        (void)MPI_Request_free(request);
    }
}

static cairn_status exchange(void *context, const cairn_message *sends, size_t send_count,
                             const cairn_message *receives, size_t receive_count, double timeout) {
    struct channel *channel = context;
    size_t count = receive_count + send_count;
    if (count == 0) return CAIRN_OK;
    if (!reserve(channel, memory_for(receives, receive_count) + memory_for(sends, send_count))) {
        return CAIRN_DISCONNECTED;
    }
    struct transfer *transfers = (struct transfer *)channel->memory;
    char *rings = lay_out(transfers, receives, receive_count, false, (char *)(transfers + count));
    (void)lay_out(transfers + receive_count, sends, send_count, true, rings);

    cairn_status status = finish_transfers(transfers, count, channel->comm, timeout);
    channel->failed = status != CAIRN_OK;
    for (size_t i = 0; channel->failed && i < count; i++) give_up(&transfers[i]);
    return status;
}

/* ---- Opening and closing --------------------------------------------------------------------- */

static bool mpi_is_running(void) {
    int initialized = 0;
    int finalized = 0;
    (void)MPI_Initialized(&initialized);
    (void)MPI_Finalized(&finalized);
    return initialized && !finalized;
}

static void release(void *context) {
    /* MPI may use a failed channel until the process ends. Listed, it is not taken for a leak. */
    static _Atomic(struct channel *) abandoned;
    struct channel *channel = context;
    if (channel->failed) {
        channel->next_abandoned = atomic_exchange(&abandoned, channel);
        return;
    }
    if (mpi_is_running()) (void)MPI_Comm_free(&channel->comm);
    free(channel->memory);
    free(channel);
}

static cairn_status refuse(cairn_error *error, cairn_status status, const char *reason) {
    if (error == NULL) return status;
    *error = (cairn_error){.status = status, .rank = -1};
    (void)snprintf(error->message, sizeof error->message, "cannot connect the ranks: %s", reason);
    return status;
}

/* What is wrong with `comm`, or NULL. MPI itself would abort the job. */
static const char *objection_to(MPI_Comm comm) {
    if (!mpi_is_running()) return "MPI is not running; open it between MPI_Init and MPI_Finalize";
    if (comm == MPI_COMM_NULL) return "the communicator is MPI_COMM_NULL";
    int is_inter = 0;
    (void)MPI_Comm_test_inter(comm, &is_inter);
    return is_inter ? "the communicator is an intercommunicator; merge it first" : NULL;
}

/* Options that are not valid are left for libcairn to refuse. */
#define TIMEOUT_OF(type, options)                                                        \
    ((options) != NULL && (options)->size >= offsetof(type, timeout) + sizeof(double) && \
             (options)->timeout > 0                                                      \
         ? (options)->timeout                                                            \
         : default_timeout)

static cairn_status duplicate(MPI_Comm comm, struct channel *channel, double timeout) {
    MPI_Request request;
    if (MPI_Comm_idup(comm, &channel->comm, &request) != MPI_SUCCESS) return CAIRN_DISCONNECTED;
    cairn_status status = finish_request(&request, timeout);
    if (status == CAIRN_OK) (void)MPI_Comm_set_errhandler(channel->comm, MPI_ERRORS_RETURN);
    return status;
}

static cairn_status connect_group(MPI_Comm comm, double timeout, cairn_group *group,
                                  cairn_error *error) {
    const char *objection = objection_to(comm);
    if (objection != NULL) return refuse(error, CAIRN_INVALID, objection);
    struct channel *channel = calloc(1, sizeof *channel);
    if (channel == NULL) return refuse(error, CAIRN_NO_MEMORY, "out of memory");

    cairn_status status = duplicate(comm, channel, timeout);
    if (status != CAIRN_OK) {
        channel->failed = true;
        release(channel);
        return refuse(error, status,
                      status == CAIRN_TIMEOUT
                          ? "a rank did not make the same call within the timeout"
                          : "MPI could not duplicate the communicator");
    }

    int thread_level = MPI_THREAD_SINGLE;
    int rank = 0;
    (void)MPI_Query_thread(&thread_level);
    (void)MPI_Comm_rank(channel->comm, &rank);
    (void)MPI_Comm_size(channel->comm, &channel->ranks);
    *group = (cairn_group){.size = sizeof *group,
                           .context = channel,
                           .rank = rank,
                           .ranks = channel->ranks,
                           .all_gather = all_gather,
                           .exchange = exchange,
                           .release = release,
                           .any_thread = thread_level == MPI_THREAD_MULTIPLE};
    return CAIRN_OK;
}

cairn_status cairn_open_mpi(MPI_Comm comm, const char *path, const cairn_options *options,
                            cairn_store **store, cairn_error *error) {
    if (store != NULL) *store = NULL;
    cairn_group group;
    cairn_status status = connect_group(comm, TIMEOUT_OF(cairn_options, options), &group, error);
    if (status != CAIRN_OK) return status;
    int world_size = 0;
    (void)MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    char warning[512];
    if (world_size == 1 && launcher_mismatch(warning, sizeof warning)) group.warning = warning;
    return cairn_open_group(&group, path, options, store, error);
}

cairn_status cairn_preemption_open_mpi(MPI_Comm comm, const cairn_preemption_options *options,
                                       cairn_preemption **preemption, cairn_error *error) {
    if (preemption != NULL) *preemption = NULL;
    cairn_group group;
    double timeout = TIMEOUT_OF(cairn_preemption_options, options);
    cairn_status status = connect_group(comm, timeout, &group, error);
    return status == CAIRN_OK ? cairn_preemption_open(&group, options, preemption, error) : status;
}
