#include "base/result.h"

#include <stdalign.h>
#include <stdlib.h>

struct result {
    struct arena arena;
    struct result *adopted;
    alignas(max_align_t) unsigned char data[];
};

static struct result *result_of(const void *data) {
    return (struct result *)((const unsigned char *)data - offsetof(struct result, data));
}

void *result_new(size_t size) {
    struct result *result = calloc(1, sizeof *result + size);
    return result != NULL ? result->data : NULL;
}

struct arena *result_arena(void *result) {
    return &result_of(result)->arena;
}

void result_adopt(void *result, const void *other) {
    result_of(other)->adopted = result_of(result)->adopted;
    result_of(result)->adopted = result_of(other);
}

void result_free(const void *result) {
    struct result *next = result != NULL ? result_of(result) : NULL;
    while (next != NULL) {
        struct result *current = next;
        next = current->adopted;
        arena_free(&current->arena);
        free(current);
    }
}

void *result_if(cairn_status status, void *result) {
    if (status == CAIRN_OK) return result;
    result_free(result);
    return NULL;
}
