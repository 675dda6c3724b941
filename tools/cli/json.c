#include "json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "progress.h"
#include "text.h"

void json_put(json_t *object, const char *key, json_t *value) {
    char *valid = text_as_utf8(key);
    must(json_object_set_new(object, valid, value) == 0 ? object : NULL);
    free(valid);
}

void json_push(json_t *array, json_t *value) {
    must(json_array_append_new(array, value) == 0 ? array : NULL);
}

void json_print(json_t *value) {
    progress_erase();
    /* Escape all that is not ASCII, so that no name can control a terminal. */
    bool written = json_dumpf(must(value), stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII) == 0;
    must(written || ferror(stdout) ? value : NULL);
    putchar('\n');
    json_decref(value);
}

json_t *json_of_text(const char *text) {
    if (text == NULL) return json_null();
    char *valid = text_as_utf8(text);
    json_t *string = json_string(valid);
    free(valid);
    return string;
}

json_t *json_of_count(uint64_t count) {
    return count <= INT64_MAX ? json_integer((json_int_t)count) : json_sprintf("%" PRIu64, count);
}

json_t *json_of_number(double number) {
    if (isfinite(number)) return json_real(number);
    if (isnan(number)) return json_string("NaN");
    return json_string(number > 0 ? "Infinity" : "-Infinity");
}

json_t *json_of_version(const cairn_version_info *version) {
    json_t *metrics = json_object();
    for (size_t i = 0; i < version->metric_count; i++) {
        json_put(metrics, version->metrics[i].name, json_of_number(version->metrics[i].value));
    }
    json_t *tags = json_array();
    for (size_t i = 0; i < version->tags.count; i++) {
        json_push(tags, json_of_text(version->tags.items[i]));
    }
    json_t *object = json_object();
    json_put(object, "version", json_of_count(version->version));
    json_put(object, "id", json_of_text(version->id));
    json_put(object, "iteration", json_of_count(version->iteration));
    json_put(object, "metrics", metrics);
    json_put(object, "parent", version->parent ? json_of_count(version->parent) : json_null());
    json_put(object, "tags", tags);
    json_put(object, "note", json_of_text(version->note));
    json_put(object, "time", json_of_number(version->time));
    json_put(object, "logical_bytes", json_of_count(version->logical_bytes));
    json_put(object, "stored_bytes", json_of_count(version->stored_bytes));
    json_put(object, "ranks", json_integer(version->ranks));
    json_put(object, "copies", json_integer(version->copies));
    json_put(object, "is_head", json_boolean(version->is_head));
    json_put(object, "on_line", json_boolean(version->on_line));
    json_put(object, "has_data", json_boolean(version->has_data));
    json_put(object, "on_nodes", json_boolean(version->on_nodes));
    json_put(object, "archived", json_boolean(version->archived));
    json_put(object, "lost", json_boolean(version->lost));
    json_put(object, "partial", json_boolean(version->partial));
    json_put(object, "thinned", json_boolean(version->thinned));
    json_put(object, "detached", json_boolean(version->detached));
    json_put(object, "clean", json_boolean(version->clean));
    return object;
}

static json_t *json_of_shape(int ndim, const uint64_t *shape) {
    json_t *array = json_array();
    for (int axis = 0; axis < ndim; axis++) json_push(array, json_of_count(shape[axis]));
    return array;
}

static json_t *json_of_statistics(const cairn_statistics *statistics) {
    if (statistics == NULL) return json_null();
    json_t *object = json_object();
    json_put(object, "nans", json_of_count(statistics->nans));
    json_put(object, "infinities", json_of_count(statistics->infinities));
    json_put(object, "min", json_of_number(statistics->min));
    json_put(object, "max", json_of_number(statistics->max));
    json_put(object, "norm", json_of_number(statistics->norm));
    json_put(object, "bad", json_boolean(statistics->bad));
    return object;
}

static json_t *json_of_parts(const cairn_tensor_info *tensor) {
    json_t *parts = json_array();
    for (size_t i = 0; i < tensor->part_count; i++) {
        json_t *part = json_object();
        json_put(part, "rank", json_integer(tensor->parts[i]->rank));
        json_put(part, "shape", json_of_shape(tensor->ndim, tensor->parts[i]->shape));
        json_put(part, "bytes", json_of_count(tensor->parts[i]->bytes));
        json_push(parts, part);
    }
    return parts;
}

json_t *json_of_tensor(const cairn_tensor_info *tensor) {
    static const char *const sharings[] = {[CAIRN_REPLICATED] = "replicated",
                                           [CAIRN_LOWEST_RANK] = "lowest-rank",
                                           [CAIRN_PER_RANK] = "per-rank"};
    if (tensor == NULL) return json_null();
    json_t *object = json_object();
    json_put(object, "name", json_of_text(tensor->name));
    json_put(object, "canonical", json_of_text(tensor->canonical));
    json_put(object, "is_value", json_boolean(tensor->is_value));
    if (tensor->is_value) json_put(object, "tag", json_integer(tensor->tag));
    json_put(object, "dtype", json_of_text(cairn_dtype_name(tensor->dtype)));
    json_put(object, "shape", json_of_shape(tensor->ndim, tensor->shape));
    json_put(object, "bytes", json_of_count(tensor->bytes));
    json_put(object, "shards", json_of_count(tensor->shards));
    json_put(object, "sharing", json_of_text(sharings[tensor->sharing]));
    if (tensor->part_count > 0) json_put(object, "parts", json_of_parts(tensor));
    json_put(object, "tied_to", json_of_text(tensor->tied_to));
    json_put(object, "statistics", json_of_statistics(tensor->statistics));
    return object;
}

json_t *json_of_listing(const cairn_listing *listing) {
    json_t *tensors = json_array();
    json_t *values = json_array();
    for (size_t i = 0; i < listing->count; i++) {
        json_push(listing->items[i]->is_value ? values : tensors,
                  json_of_tensor(listing->items[i]));
    }
    json_t *object = json_of_version(listing->version);
    json_put(object, "tensors", tensors);
    json_put(object, "values", values);
    return object;
}
