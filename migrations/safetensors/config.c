#include "config.h"

#include <string.h>

#include "floats.h"
#include "format.h"
#include "text.h"

/* The configurations of a model's parts are objects within the model's. */
/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth. */
static bool set_dtypes(json_t *config, const char *dtype) {
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach(config, key, member) {
        bool names_dtype = strcmp(key, "dtype") == 0 || strcmp(key, "torch_dtype") == 0;
        if (names_dtype && json_is_string(member) &&
            safetensors_float_named(json_string_value(member)) != 0 &&
            json_string_set(member, dtype) != 0) {
            return false;
        }
        if (!set_dtypes(member, dtype)) return false;
    }
    return true;
}

static cairn_status apply_cast(char **text, cairn_dtype cast, safetensors_warn warn,
                               cairn_error *error) {
    json_error_t problem;
    json_t *config = json_loads(*text, JSON_ALLOW_NUL, &problem);
    if (config == NULL) {
        warning(warn, SAFETENSORS_CONFIG " keeps its old dtype, since it is not strict JSON: %s",
                problem.text);
        return CAIRN_OK;
    }
    free(*text);
    *text = set_dtypes(config, float_torch_name(cast)) ? json_dumps(config, JSON_INDENT(2)) : NULL;
    json_decref(config);
    return *text != NULL ? CAIRN_OK : memory_failure(error);
}

cairn_status config_text(const cairn_value *value, cairn_dtype cast, safetensors_warn warn,
                         char **text, cairn_error *error) {
    if (value->length == 0) return failure(error, CAIRN_INVALID, "it is empty");
    if (value->tag == 0) {
        *text = strndup(value->data, value->length);
    } else {
        /* The Python package stores a string as JSON. */
        json_t *string = json_loadb(value->data, value->length, JSON_DECODE_ANY, NULL);
        bool is_text = json_is_string(string);
        *text = is_text ? strdup(json_string_value(string)) : NULL;
        json_decref(string);
        if (!is_text) return failure(error, CAIRN_INVALID, "save it as text, with json.dumps()");
    }
    if (*text == NULL) return memory_failure(error);
    return cast != 0 ? apply_cast(text, cast, warn, error) : CAIRN_OK;
}
