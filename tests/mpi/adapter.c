/* The MPI adapter against the contract of cairn_group. A failed check ends the whole job. */
#include <cairn_mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

enum { RANKS = 3, LARGE = (5 << 20) + 3, BLANK = 0xee };

static const double patient = 60;
static const double hasty = 0.05;

static int rank;
static cairn_group group;
static char warning[512];

static _Noreturn void fail(int line, const char *condition) {
    fprintf(stderr, "%s:%d: rank %d: not true: %s\n", __FILE__, line, rank, condition);
    _Exit(EXIT_FAILURE);
}

cairn_status cairn_open_group(const cairn_group *given, const char *path,
                              const cairn_options *options, cairn_store **store,
                              cairn_error *error) {
    (void)path, (void)options, (void)store, (void)error;
    group = *given;
    (void)snprintf(warning, sizeof warning, "%s", given->warning != NULL ? given->warning : "");
    return CAIRN_OK;
}

static cairn_status try_open(MPI_Comm comm, double timeout, cairn_error *error) {
    cairn_options options = {.size = sizeof options, .timeout = timeout};
    cairn_store *store;
    return cairn_open_mpi(comm, "unused", &options, &store, error);
}

static void run(void (*test)(void)) {
    CHECK(try_open(MPI_COMM_WORLD, patient, NULL) == CAIRN_OK);
    test();
    group.release(group.context);
    MPI_Barrier(MPI_COMM_WORLD);
}

static uint8_t byte_of(int from, int to, size_t index) {
    return (uint8_t)((index + 1) * (size_t)(7 * from + to + 1) % 251);
}

static cairn_message blank(int peer, size_t length) {
    void *data = malloc(length);
    CHECK(data != NULL);
    return (cairn_message){peer, memset(data, BLANK, length), length};
}

static cairn_message filled(int peer, size_t length) {
    cairn_message message = blank(peer, length);
    for (size_t i = 0; i < length; i++) ((uint8_t *)message.data)[i] = byte_of(rank, peer, i);
    return message;
}

static bool arrived(cairn_message message) {
    const uint8_t *bytes = message.data;
    size_t i = 0;
    while (i < message.length && bytes[i] == byte_of(message.peer, rank, i)) i++;
    return i == message.length;
}

static bool is_blank(const void *data, size_t length) {
    const uint8_t *bytes = data;
    return bytes[0] == BLANK && memcmp(bytes, bytes + 1, length - 1) == 0;
}

static void a_gather_is_in_rank_order(void) {
    CHECK(group.rank == rank && group.ranks == RANKS && !group.any_thread);
    for (size_t length = 1; length <= 64; length++) {
        uint8_t mine[64];
        uint8_t all[RANKS * 64];
        for (size_t i = 0; i < length; i++) mine[i] = byte_of(rank, 0, i);
        CHECK(group.all_gather(group.context, mine, all, length, patient) == CAIRN_OK);
        for (size_t i = 0; i < RANKS * length; i++) {
            CHECK(all[i] == byte_of((int)(i / length), 0, i % length));
        }
    }
}

static void all_ranks_exchange_at_once(void) {
    const size_t lengths[] = {1, 1000, (512 << 10) - 1, 512 << 10, (1 << 20) + 1, LARGE, 2};
    int next = (rank + 1) % RANKS;
    int previous = (rank + 2) % RANKS;
    CHECK(group.exchange(group.context, NULL, 0, NULL, 0, patient) == CAIRN_OK);
    for (size_t i = 1; i < sizeof lengths / sizeof *lengths; i++) {
        cairn_message sends[] = {filled(next, lengths[i]), filled(previous, lengths[i - 1])};
        cairn_message receives[] = {blank(next, lengths[i - 1]), blank(previous, lengths[i])};
        CHECK(group.exchange(group.context, sends, 2, receives, 2, patient) == CAIRN_OK);
        for (int k = 0; k < 2; k++) {
            CHECK(arrived(receives[k]));
            free(sends[k].data);
            free(receives[k].data);
        }
    }
}

static void the_callers_messages_stay_apart(void) {
    int own = 0;
    MPI_Request request;
    MPI_Irecv(&own, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    all_ranks_exchange_at_once();
    MPI_Send(&(int){42}, 1, MPI_INT, (rank + 1) % RANKS, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(own == 42);

    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
}

/* The gather goes on inside MPI when the late ranks arrive. */
static void a_gather_that_timed_out_leaves_its_buffer_alone(void) {
    int all[RANKS];
    memset(all, BLANK, sizeof all);
    if (rank == 0) {
        CHECK(group.all_gather(group.context, &rank, all, sizeof rank, hasty) == CAIRN_TIMEOUT);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank != 0) {
        CHECK(group.all_gather(group.context, &rank, all, sizeof rank, patient) == CAIRN_OK);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(rank != 0 || is_blank(all, sizeof all));
}

/* Rank 0 gives up and reuses its buffers. Only then does rank 1 take part. */
static void an_exchange_that_timed_out_leaves_its_buffers_alone(void) {
    cairn_message send = filled(1 - rank, 1 << 20);
    cairn_message receive = blank(1 - rank, rank == 0 ? 8 : send.length);
    if (rank == 0) {
        CHECK(group.exchange(group.context, &send, 1, &receive, 1, hasty) == CAIRN_TIMEOUT);
        memset(send.data, 0, send.length);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        send.length = 8;
        CHECK(group.exchange(group.context, &send, 1, &receive, 1, patient) == CAIRN_OK);
        CHECK(arrived(receive));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(rank != 0 || is_blank(receive.data, receive.length));
    free(send.data);
    free(receive.data);
}

static void a_short_message_disconnects(void) {
    char bytes[8] = {0};
    if (rank == 0) {
        cairn_message sends[] = {{1, bytes, 1}, {2, bytes, 3}};
        CHECK(group.exchange(group.context, sends, 2, NULL, 0, patient) == CAIRN_OK);
    } else {
        cairn_message receive = {0, bytes, 4};
        CHECK(group.exchange(group.context, NULL, 0, &receive, 1, patient) == CAIRN_DISCONNECTED);
    }
}

static void opening_without_a_rank_times_out(void) {
    MPI_Comm comm;
    cairn_error error;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (rank == 0) {
        CHECK(try_open(comm, hasty, &error) == CAIRN_TIMEOUT);
        CHECK(error.status == CAIRN_TIMEOUT && strstr(error.message, "timeout") != NULL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank != 0) {
        CHECK(try_open(comm, patient, &error) == CAIRN_OK);
        group.release(group.context);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&comm);
}

static void a_store_of_one_rank_in_a_larger_world_is_no_mistake(void) {
    CHECK(setenv("OMPI_COMM_WORLD_SIZE", "3", 1) == 0);
    CHECK(try_open(MPI_COMM_SELF, patient, NULL) == CAIRN_OK);
    CHECK(warning[0] == '\0');
    group.release(group.context);
}

static void check_refused(MPI_Comm comm, const char *words) {
    cairn_error error;
    CHECK(try_open(comm, patient, NULL) == CAIRN_INVALID);
    CHECK(try_open(comm, patient, &error) == CAIRN_INVALID);
    CHECK(strstr(error.message, words) != NULL);
}

int main(int argc, char **argv) {
    check_refused(MPI_COMM_WORLD, "MPI_Init");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    check_refused(MPI_COMM_NULL, "MPI_COMM_NULL");
    run(a_gather_is_in_rank_order);
    run(all_ranks_exchange_at_once);
    run(the_callers_messages_stay_apart);
    run(a_gather_that_timed_out_leaves_its_buffer_alone);
    run(an_exchange_that_timed_out_leaves_its_buffers_alone);
    run(a_short_message_disconnects);
    a_store_of_one_rank_in_a_larger_world_is_no_mistake();
    opening_without_a_rank_times_out();
    MPI_Finalize();
    check_refused(MPI_COMM_WORLD, "MPI_Finalize");
    return EXIT_SUCCESS;
}
