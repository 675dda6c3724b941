/* A test_shard whose bytes lie on a device. */
#ifndef TESTS_DEVICE_TENSOR_H
#define TESTS_DEVICE_TENSOR_H

#include "device/accelerator.h"
#include "support/support.h"

struct tensor {
    test_shard shard; /* Its data is host memory, through which the tests fill and check. */
    size_t size;
    int device;
    void *stream;
    void *memory;
    void *spare; /* What the trainer's late work reads or writes. */
};

/* Blank, with a stream of its own, and added to no state. Devices are counted round and round. */
struct tensor tensor_new(test_shard shard, int device);

/* Add it to this rank's state. */
void tensor_add(test_rank *me, const struct tensor *tensor);

struct tensor tensor_new_in_state(test_rank *me, test_shard shard, int device);
void tensor_free(struct tensor *tensor);

void tensor_fill(const struct tensor *tensor, uint64_t generation);

/* Queue work on its stream that will fill it. */
void tensor_fill_late(const struct tensor *tensor, uint64_t generation);

/* Whether it holds that generation now, whatever is still queued. */
bool tensor_holds(const struct tensor *tensor, uint64_t generation);
bool tensor_spare_holds(const struct tensor *tensor, uint64_t generation);

/* Close all ranks' stores, and check that they left the device in order. */
void close_and_check_device(test_rank *me);

#endif
