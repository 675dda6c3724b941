/* Implements the functions of format.h that parse and check the header of a safetensors file. */
#include <inttypes.h>
#include <string.h>

#include "array.h"
#include "failure.h"
#include "format.h"
#include "json_reader.h"

enum { ENTRY_LIMIT = 1 << 16 };

struct metadata_parser {
    json_t *object;
    size_t start;
};

static cairn_status visit_metadata(struct json_reader *reader, const char *key, void *context,
                                   cairn_error *error) {
    struct metadata_parser *parser = context;
    if (json_peek(reader) != '"') {
        return failure(error, CAIRN_INVALID, "\"%.200s\" is not a string", key);
    }
    json_t *text = NULL;
    cairn_status status = json_read_value(reader, SAFETENSORS_MAX_METADATA, &text, error);
    if (status != CAIRN_OK) return status;
    if (json_object_set_new(parser->object, key, text) != 0) return memory_failure(error);
    if (reader->at - parser->start >= SAFETENSORS_MAX_METADATA ||
        json_object_size(parser->object) > SAFETENSORS_MAX_METADATA_KEYS) {
        return failure(error, CAIRN_INVALID, "it is over the limit of %d bytes or %d keys",
                       SAFETENSORS_MAX_METADATA, SAFETENSORS_MAX_METADATA_KEYS);
    }
    return CAIRN_OK;
}

cairn_status safetensors_parse_metadata(const void *json, size_t size, json_t **metadata,
                                        cairn_error *error) {
    struct metadata_parser parser = {.object = json_object()};
    if (parser.object == NULL) return memory_failure(error);
    cairn_status status = json_read_document(json, size, visit_metadata, &parser, error);
    if (status != CAIRN_OK) json_decref(parser.object);
    *metadata = status == CAIRN_OK ? parser.object : NULL;
    return status;
}

static cairn_status read_metadata(struct json_reader *reader, struct safetensors_header *header,
                                  cairn_error *error) {
    if (header->metadata != NULL) return failure(error, CAIRN_INVALID, "it appears twice");
    if (json_peek(reader) == 'n') {
        json_t *null = NULL;
        return json_read_value(reader, ENTRY_LIMIT, &null, error);
    }
    header->metadata = json_object();
    if (header->metadata == NULL) return memory_failure(error);
    struct metadata_parser parser = {.object = header->metadata, .start = reader->at};
    return json_read_object(reader, visit_metadata, &parser, error);
}

/* `sizes` has room for all of `list`. */
static bool read_sizes(const json_t *list, uint64_t *sizes) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *size = json_array_get(list, i);
        if (!json_is_integer(size) || json_integer_value(size) < 0) return false;
        sizes[i] = (uint64_t)json_integer_value(size);
    }
    return json_is_array(list);
}

static cairn_status read_dtype(const json_t *entry, struct safetensors_tensor *tensor,
                               cairn_error *error) {
    const char *name = json_plain_string(json_object_get(entry, "dtype"));
    if (name == NULL) return failure(error, CAIRN_INVALID, "it has no \"dtype\"");
    tensor->dtype = cairn_dtype_from_name(name);
    if (tensor->dtype == 0 || tensor->dtype == CAIRN_C128) {
        return failure(error, CAIRN_INVALID, "\"%.40s\" is not a dtype of safetensors", name);
    }
    return CAIRN_OK;
}

static cairn_status read_shape(const json_t *entry, struct safetensors_tensor *tensor,
                               cairn_error *error) {
    const json_t *shape = json_object_get(entry, "shape");
    if (json_array_size(shape) > CAIRN_MAX_AXES) {
        return failure(error, CAIRN_INVALID, "it has more than %d axes", CAIRN_MAX_AXES);
    }
    tensor->ndim = (int)json_array_size(shape);
    tensor->shape = calloc((size_t)tensor->ndim + 1, sizeof *tensor->shape);
    if (tensor->shape == NULL) return memory_failure(error);
    if (read_sizes(shape, tensor->shape)) return CAIRN_OK;
    return failure(error, CAIRN_INVALID, "its \"shape\" is not a list of sizes");
}

static cairn_status read_offsets(const json_t *entry, struct safetensors_tensor *tensor,
                                 cairn_error *error) {
    const json_t *list = json_object_get(entry, "data_offsets");
    uint64_t offsets[2] = {0};
    if (json_array_size(list) != 2 || !read_sizes(list, offsets) || offsets[0] > offsets[1]) {
        return failure(error, CAIRN_INVALID, "its \"data_offsets\" are not [begin, end]");
    }
    tensor->begin = offsets[0];
    tensor->end = offsets[1];
    return CAIRN_OK;
}

static cairn_status check_size(const struct safetensors_tensor *tensor, cairn_error *error) {
    uint64_t bits = cairn_dtype_bits(tensor->dtype);
    for (int axis = 0; axis < tensor->ndim; axis++) {
        if (__builtin_mul_overflow(bits, tensor->shape[axis], &bits)) {
            return failure(error, CAIRN_INVALID, "its size overflows");
        }
    }
    if (bits % 8 != 0) return failure(error, CAIRN_INVALID, "it ends in the middle of a byte");
    if (bits / 8 == tensor->end - tensor->begin) return CAIRN_OK;
    return failure(error, CAIRN_INVALID,
                   "its shape and dtype need %" PRIu64 " bytes, but its offsets span %" PRIu64,
                   bits / 8, tensor->end - tensor->begin);
}

static cairn_status read_tensor(struct json_reader *reader, const char *name,
                                struct safetensors_header *header, cairn_error *error) {
    if (name[0] == '\0' || strlen(name) > CAIRN_MAX_NAME) {
        return failure(error, CAIRN_INVALID, "a name must have 1 to %d bytes", CAIRN_MAX_NAME);
    }
    struct safetensors_tensor *grown = array_grow(header->tensors, header->count, sizeof *grown);
    if (grown == NULL) return memory_failure(error);
    header->tensors = grown;
    struct safetensors_tensor *tensor = &grown[header->count++];
    *tensor = (struct safetensors_tensor){.name = strdup(name)};
    if (tensor->name == NULL) return memory_failure(error);

    json_t *entry = NULL;
    cairn_status status = json_read_value(reader, ENTRY_LIMIT, &entry, error);
    if (status == CAIRN_OK) status = read_dtype(entry, tensor, error);
    if (status == CAIRN_OK) status = read_shape(entry, tensor, error);
    if (status == CAIRN_OK) status = read_offsets(entry, tensor, error);
    if (status == CAIRN_OK) status = check_size(tensor, error);
    json_decref(entry);
    return status;
}

static cairn_status visit_header(struct json_reader *reader, const char *key, void *header,
                                 cairn_error *error) {
    cairn_status status = strcmp(key, SAFETENSORS_METADATA) == 0
                              ? read_metadata(reader, header, error)
                              : read_tensor(reader, key, header, error);
    if (status != CAIRN_OK) failure_prefix(error, "\"%.200s\": ", key);
    return status;
}

static int by_name(const void *left, const void *right) {
    const struct safetensors_tensor *a = left;
    const struct safetensors_tensor *b = right;
    return strcmp(a->name, b->name);
}

static int by_position(const void *left, const void *right) {
    const struct safetensors_tensor *a = left;
    const struct safetensors_tensor *b = right;
    if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
    if (a->end != b->end) return a->end < b->end ? -1 : 1;
    return by_name(a, b);
}

static void sort(struct safetensors_header *header, int (*order)(const void *, const void *)) {
    if (header->count > 0) qsort(header->tensors, header->count, sizeof *header->tensors, order);
}

static cairn_status check_names(struct safetensors_header *header, cairn_error *error) {
    sort(header, by_name);
    for (size_t i = 1; i < header->count; i++) {
        if (by_name(&header->tensors[i - 1], &header->tensors[i]) != 0) continue;
        return failure(error, CAIRN_INVALID, "\"%.200s\" appears twice", header->tensors[i].name);
    }
    return CAIRN_OK;
}

static cairn_status check_tiling(struct safetensors_header *header, uint64_t data_size,
                                 cairn_error *error) {
    sort(header, by_position);
    uint64_t end = 0;
    for (size_t i = 0; i < header->count; i++) {
        const struct safetensors_tensor *tensor = &header->tensors[i];
        if (tensor->begin < end) {
            return failure(error, CAIRN_INVALID, "\"%.200s\" overlaps \"%.200s\"", tensor->name,
                           header->tensors[i - 1].name);
        }
        if (tensor->begin > end) {
            return failure(error, CAIRN_INVALID,
                           "there is a gap of %" PRIu64 " bytes before \"%.200s\"",
                           tensor->begin - end, tensor->name);
        }
        end = tensor->end;
    }
    if (end == data_size) return CAIRN_OK;
    return failure(
        error, CAIRN_INVALID, "%s: its tensors need %" PRIu64 " bytes, and it holds %" PRIu64,
        end > data_size ? "the file is cut short" : "the file is too long", end, data_size);
}

cairn_status safetensors_parse_header(const void *json, size_t size, uint64_t data_size,
                                      struct safetensors_header *header, cairn_error *error) {
    *header = (struct safetensors_header){0};
    cairn_status status = json_read_document(json, size, visit_header, header, error);
    if (status == CAIRN_OK) status = check_names(header, error);
    if (status == CAIRN_OK) status = check_tiling(header, data_size, error);
    if (status != CAIRN_OK) safetensors_header_free(header);
    return status;
}

void safetensors_header_free(struct safetensors_header *header) {
    for (size_t i = 0; i < header->count; i++) {
        free(header->tensors[i].name);
        free(header->tensors[i].shape);
    }
    free(header->tensors);
    json_decref(header->metadata);
    *header = (struct safetensors_header){0};
}
