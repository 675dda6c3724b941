#include "writer.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "failure.h"

enum { ALIGNMENT = 8 };

/* A stream whose closing leaves `fd` open. */
static FILE *open_stream(int fd) {
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    FILE *stream = copy >= 0 ? fdopen(copy, "w") : NULL;
    if (stream == NULL && copy >= 0) close(copy);
    return stream;
}

static cairn_status close_stream(FILE *stream, bool written, cairn_error *error) {
    cairn_status status = written && !ferror(stream) ? CAIRN_OK : failure(error, CAIRN_IO, "%m");
    return fclose(stream) == 0 ? status : failure(error, CAIRN_IO, "%m");
}

/* Write the header one entry at a time, so that it is never in memory as one JSON tree. */
static bool put_entry(FILE *stream, const struct selected *tensor, uint64_t begin) {
    const cairn_tensor_info *saved = tensor->saved;
    json_t *name = json_string(tensor->name);
    fputc(',', stream);
    bool written = name != NULL && json_dumpf(name, stream, JSON_ENCODE_ANY) == 0;
    json_decref(name);
    fprintf(stream, ":{\"dtype\":\"%s\",\"shape\":[", cairn_dtype_name(tensor->dtype));
    for (int axis = 0; axis < saved->ndim; axis++) {
        fprintf(stream, "%s%" PRIu64, axis > 0 ? "," : "", saved->shape[axis]);
    }
    fprintf(stream, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", begin, begin + tensor->bytes);
    return written;
}

cairn_status write_header(int fd, const struct selected *tensors, size_t count,
                          const json_t *metadata, uint64_t *data_start, cairn_error *error) {
    FILE *stream = open_stream(fd);
    if (stream == NULL) return failure(error, CAIRN_IO, "%m");
    fprintf(stream, "%*s{\"%s\":", SAFETENSORS_LENGTH_BYTES, "", SAFETENSORS_METADATA);
    bool written = json_dumpf(metadata, stream, JSON_COMPACT) == 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count && written; i++) {
        written = put_entry(stream, &tensors[i], bytes);
        bytes += tensors[i].bytes;
    }
    fputc('}', stream);
    fprintf(stream, "%*s", (int)(-(uint64_t)ftello(stream) % ALIGNMENT), "");

    *data_start = (uint64_t)ftello(stream);
    uint64_t length = htole64(*data_start - SAFETENSORS_LENGTH_BYTES);
    written = written && fseeko(stream, 0, SEEK_SET) == 0 &&
              fwrite(&length, sizeof length, 1, stream) == 1;
    cairn_status status = close_stream(stream, written, error);
    if (status != CAIRN_OK) return status;
    if (le64toh(length) > SAFETENSORS_MAX_HEADER) {
        return failure(error, CAIRN_INVALID,
                       "its header would be over the limit of %d bytes; lower --max-file-size",
                       SAFETENSORS_MAX_HEADER);
    }
    /* Reserve the space now, so that a disk that is too small fails the export at once. */
    if (fallocate(fd, 0, 0, (off_t)(*data_start + bytes)) == 0) return CAIRN_OK;
    bool no_room = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return no_room ? failure(error, CAIRN_IO, "%m") : CAIRN_OK;
}

cairn_status write_text(int fd, const char *text, cairn_error *error) {
    FILE *stream = open_stream(fd);
    if (stream == NULL) return failure(error, CAIRN_IO, "%m");
    return close_stream(stream, fputs(text, stream) != EOF, error);
}

cairn_status write_index(int fd, json_t *weight_map, uint64_t bytes, cairn_error *error) {
    json_t *index = json_pack("{s:{s:I}, s:O}", "metadata", "total_size", (json_int_t)bytes,
                              "weight_map", weight_map);
    if (index == NULL) return memory_failure(error);
    FILE *stream = open_stream(fd);
    bool written = stream != NULL &&
                   json_dumpf(index, stream, JSON_INDENT(2) | JSON_SORT_KEYS) == 0 &&
                   fputc('\n', stream) != EOF;
    json_decref(index);
    return stream != NULL ? close_stream(stream, written, error) : failure(error, CAIRN_IO, "%m");
}
