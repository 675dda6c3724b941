#include "device/tensor.h"

#include <stdlib.h>

struct tensor tensor_new(test_shard shard, int device) {
    struct tensor tensor = {
        .shard = shard, .size = test_shard_bytes(&shard), .device = device % accelerator_count()};
    tensor.shard.data = test_alloc(tensor.size);
    tensor.stream = accelerator_stream_new(tensor.device);
    tensor.memory = accelerator_alloc(tensor.device, tensor.size);
    tensor.spare = accelerator_alloc(tensor.device, tensor.size);
    tensor_fill(&tensor, TEST_BLANK);
    return tensor;
}

void tensor_add(test_rank *me, const struct tensor *tensor) {
    cairn_shard shard = test_describe(&tensor->shard);
    shard.data = tensor->memory;
    shard.memory = CAIRN_CUDA;
    shard.device = tensor->device;
    shard.stream = tensor->stream;
    CHECK_OK(me, cairn_state_add(me->state.handle, &shard, &me->error));
}

struct tensor tensor_new_in_state(test_rank *me, test_shard shard, int device) {
    struct tensor tensor = tensor_new(shard, device);
    tensor_add(me, &tensor);
    return tensor;
}

void tensor_free(struct tensor *tensor) {
    accelerator_finish(tensor->stream);
    if (tensor->stream != NULL) accelerator_stream_free(tensor->stream);
    accelerator_free(tensor->memory);
    accelerator_free(tensor->spare);
    free(tensor->shard.data);
}

static void fill(const struct tensor *tensor, void *memory, uint64_t generation) {
    test_shard_fill(&tensor->shard, generation);
    accelerator_write(memory, tensor->shard.data, tensor->size);
}

void tensor_fill(const struct tensor *tensor, uint64_t generation) {
    fill(tensor, tensor->memory, generation);
}

void tensor_fill_late(const struct tensor *tensor, uint64_t generation) {
    fill(tensor, tensor->spare, generation);
    accelerator_copy_late(tensor->stream, tensor->memory, tensor->spare, tensor->size);
}

static bool holds(const struct tensor *tensor, const void *memory, uint64_t generation) {
    accelerator_read(tensor->shard.data, memory, tensor->size);
    return test_shard_holds(&tensor->shard, generation);
}

bool tensor_holds(const struct tensor *tensor, uint64_t generation) {
    return holds(tensor, tensor->memory, generation);
}

bool tensor_spare_holds(const struct tensor *tensor, uint64_t generation) {
    return holds(tensor, tensor->spare, generation);
}

void close_and_check_device(test_rank *me) {
    test_close(me);
    test_barrier(me);
    if (me->rank == 0) accelerator_check();
    test_barrier(me);
}
