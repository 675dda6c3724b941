/* The first byte chooses the parser. For a header, the next eight are the size of the data. */
#include "fuzz/fuzz.h"
#include "safetensors/format.h"

enum parser { HEADER, INDEX, METADATA, PARSERS };

/* These messages are escaped only when they are printed. */
static bool accepted(cairn_status status, const cairn_error *error) {
    REQUIRE(status == CAIRN_OK || (status == CAIRN_INVALID && error->message[0] != '\0'));
    return status == CAIRN_OK;
}

/* Worked out in floating point, which cannot wrap around as the parser's arithmetic might. */
static long double bits_of(const struct safetensors_tensor *tensor) {
    long double bits = cairn_dtype_bits(tensor->dtype);
    for (int axis = 0; axis < tensor->ndim; axis++) bits *= (long double)tensor->shape[axis];
    return bits;
}

static bool parse_header(struct reader *input) {
    uint64_t data_size = get_u64(input);
    struct safetensors_header header;
    cairn_error error;
    if (input->failed) return false;
    cairn_status status =
        safetensors_parse_header(input->data, input->left, data_size, &header, &error);
    if (!accepted(status, &error)) return false;
    uint64_t covered = 0;
    for (size_t i = 0; i < header.count; i++) {
        const struct safetensors_tensor *tensor = &header.tensors[i];
        REQUIRE(tensor->begin == covered && tensor->end >= covered);
        REQUIRE(tensor->ndim <= CAIRN_MAX_AXES && cairn_dtype_bits(tensor->dtype) > 0);
        REQUIRE(bits_of(tensor) == 8 * (long double)(tensor->end - tensor->begin));
        covered = tensor->end;
    }
    REQUIRE(covered == data_size);
    safetensors_header_free(&header);
    return true;
}

static bool parse_index(const struct reader *input) {
    struct safetensors_index index;
    cairn_error error;
    cairn_status status = safetensors_parse_index(input->data, input->left, &index, &error);
    if (!accepted(status, &error)) return false;
    REQUIRE(index.count > 0);
    for (size_t i = 0; i < index.count; i++) {
        const char *file = index.entries[i].file;
        REQUIRE(file[0] != '\0' && !strchr(file, '/'));
        REQUIRE(i == 0 || strcmp(index.entries[i - 1].file, file) <= 0);
    }
    safetensors_index_free(&index);
    return true;
}

static bool parse_metadata(const struct reader *input) {
    json_t *metadata = NULL;
    cairn_error error;
    cairn_status status = safetensors_parse_metadata(input->data, input->left, &metadata, &error);
    if (!accepted(status, &error)) return false;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(metadata, key, value) REQUIRE(json_is_string(value));
    json_decref(metadata);
    return true;
}

bool fuzz_one(const uint8_t *data, size_t size) {
    struct reader input = reader_of(data, size);
    enum parser parser = get_u8(&input) % PARSERS;
    if (parser == HEADER) return parse_header(&input);
    return parser == INDEX ? parse_index(&input) : parse_metadata(&input);
}

static void offer_json(fuzz_offer *offer, enum parser parser, uint64_t data_size,
                       const char *json) {
    struct buffer input = {0};
    put_u8(&input, parser);
    if (parser == HEADER) put_u64(&input, data_size);
    put_bytes(&input, json, strlen(json));
    offer_buffer(offer, &input);
}

#define JSON(...) #__VA_ARGS__

void fuzz_seeds(fuzz_offer *offer) {
    /* clang-format off */
    offer_json(offer, HEADER, 24, JSON({"__metadata__": {"format": "pt"},
        "a": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}));
    offer_json(offer, HEADER, 5, JSON({
        "packed": {"dtype": "F4", "shape": [6], "data_offsets": [2, 5]},
        "empty": {"dtype": "I64", "shape": [0, 8], "data_offsets": [2, 2]},
        "sca\tlar": {"dtype": "BF16", "shape": [], "data_offsets": [0, 2]}}));
    offer_json(offer, INDEX, 0, JSON({"metadata": {"total_size": 24, "more": [1.5, null, true]},
        "weight_map": {"b": "m-2.safetensors", "a": "m-1.safetensors"}}));
    offer_json(offer, METADATA, 0, JSON({"format": "pt", "": "\n"}));
    /* clang-format on */
}
