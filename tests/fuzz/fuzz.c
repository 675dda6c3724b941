#include "fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void fuzz_abort(const char *file, int line, const char *condition) {
    (void)fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

bool fuzz_accepted(cairn_status status, cairn_status refusal, const cairn_error *error) {
    if (status == CAIRN_OK) return true;
    REQUIRE(status == refusal && error->status == status && error->message[0] != '\0');
    for (const char *at = error->message; *at; at++) REQUIRE((unsigned char)*at >= ' ');
    return false;
}

void offer_buffer(fuzz_offer *offer, struct buffer *buffer) {
    REQUIRE(!buffer->failed);
    offer(buffer->data, buffer->size);
    buffer_free(buffer);
}

void require_same(struct buffer *encoded, const uint8_t *data, size_t size) {
    REQUIRE(encoded->size == size && memcmp(encoded->data, data, size) == 0);
    buffer_free(encoded);
}

char *fuzz_text(const uint8_t *data, size_t size) {
    char *text = calloc(size + 1, 1);
    REQUIRE(text != NULL);
    return memcpy(text, data, size);
}

int fuzz_descriptor(const uint8_t *data, size_t size) {
    static int fd = -1;
    if (fd < 0) fd = memfd_create("input", 0);
    REQUIRE(pwrite(fd, data, size, 0) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
    return fd;
}

struct volume_file *fuzz_file(const uint8_t *data, size_t size) {
    static struct volume *descriptors;
    static struct volume_file *file;
    char name[16];
    (void)snprintf(name, sizeof name, "%d", fuzz_descriptor(data, size));
    cairn_error error;
    REQUIRE(descriptors != NULL || volume_open("/proc/self/fd", &descriptors, &error) == CAIRN_OK);
    REQUIRE(file != NULL || volume_open_file(descriptors, name, &file, &error) == CAIRN_OK);
    return file;
}
