#include "faults/harness/sockets.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "faults/harness/fault.h"
#include "support/check.h"

/* A message travels behind a label, by which ranks that have fallen out of step are caught. */
#define GATHERED (UINT64_C(1) << 40)

struct transfer {
    struct pollfd *poll;
    uint64_t label;
    uint64_t expected_label;
    cairn_message message;
    size_t done;
};

void sockets_open(struct sockets *sockets, int ranks) {
    sockets->ranks = ranks;
    for (int i = 0; i < ranks; i++) {
        for (int j = 0; j < i; j++) {
            int pair[2];
            CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
            sockets->ends[i][j] = pair[0];
            sockets->ends[j][i] = pair[1];
        }
    }
}

void sockets_keep(struct sockets *sockets, int rank) {
    sockets->rank = rank;
    for (int i = 0; i < sockets->ranks; i++) {
        for (int j = 0; j < sockets->ranks; j++) {
            if (i != rank && i != j) CHECK(close(sockets->ends[i][j]) == 0);
        }
    }
}

/* Move what the socket allows, and leave the poll set when done. False if the peer is gone. */
static bool advance(struct transfer *transfer) {
    size_t in_label = transfer->done < 8 ? transfer->done : 8;
    size_t in_data = transfer->done - in_label;
    struct iovec parts[] = {
        {(char *)&transfer->label + in_label, 8 - in_label},
        {(char *)transfer->message.data + in_data, transfer->message.length - in_data}};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = 2};
    struct pollfd *end = transfer->poll;
    ssize_t moved = end->events == POLLOUT ? sendmsg(end->fd, &header, MSG_NOSIGNAL)
                                           : recvmsg(end->fd, &header, 0);
    if (moved <= 0) return moved < 0 && errno == EAGAIN;
    transfer->done += (size_t)moved;
    if (transfer->done >= 8 && transfer->label != transfer->expected_label)
        FAIL("out of step with rank %d", transfer->message.peer);
    if (transfer->done == 8 + transfer->message.length) end->fd = -1;
    return true;
}

static cairn_status move(const struct sockets *sockets, const cairn_message *sends,
                         size_t send_count, const cairn_message *receives, size_t receive_count,
                         uint64_t kind, double timeout) {
    (void)fault_strikes("message", CALL_COMMUNICATES);
    if (sockets->slow) (void)poll(NULL, 0, 2);
    struct pollfd ends[2 * MAX_RANKS];
    struct transfer transfers[2 * MAX_RANKS];
    size_t count = send_count + receive_count;
    for (size_t i = 0; i < count; i++) {
        cairn_message message = i < send_count ? sends[i] : receives[i - send_count];
        ends[i] = (struct pollfd){.fd = sockets->ends[sockets->rank][message.peer],
                                  .events = i < send_count ? POLLOUT : POLLIN};
        uint64_t label = kind | message.length;
        transfers[i] = (struct transfer){&ends[i], label, label, message, 0};
    }
    for (;;) {
        bool finished = true;
        for (size_t i = 0; i < count; i++) {
            if (ends[i].fd >= 0 && !advance(&transfers[i])) return CAIRN_DISCONNECTED;
            if (ends[i].fd >= 0) finished = false;
        }
        if (finished) return CAIRN_OK;
        int milliseconds = sockets->keeps_deadlines ? (int)(timeout * 1000) : -1;
        if (poll(ends, count, milliseconds) == 0) return CAIRN_TIMEOUT;
    }
}

static cairn_status exchange(void *context, const cairn_message *sends, size_t send_count,
                             const cairn_message *receives, size_t receive_count, double timeout) {
    return move(context, sends, send_count, receives, receive_count, 0, timeout);
}

static cairn_status all_gather(void *context, const void *mine, void *all, size_t length,
                               double timeout) {
    const struct sockets *sockets = context;
    cairn_message sends[MAX_RANKS];
    cairn_message receives[MAX_RANKS];
    size_t count = 0;
    for (int peer = 0; peer < sockets->ranks; peer++) {
        if (peer == sockets->rank) continue;
        sends[count] = (cairn_message){peer, (void *)mine, length};
        receives[count++] = (cairn_message){peer, (char *)all + (size_t)peer * length, length};
    }
    memcpy((char *)all + (size_t)sockets->rank * length, mine, length);
    return move(sockets, sends, count, receives, count, GATHERED, timeout);
}

cairn_group sockets_group(struct sockets *sockets) {
    return (cairn_group){.size = sizeof(cairn_group),
                         .context = sockets,
                         .rank = sockets->rank,
                         .ranks = sockets->ranks,
                         .all_gather = all_gather,
                         .exchange = exchange,
                         .any_thread = true};
}
