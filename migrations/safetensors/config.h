/* A model's config.json, which a version keeps as a value of that name. */
#ifndef CAIRN_SAFETENSORS_CONFIG_H
#define CAIRN_SAFETENSORS_CONFIG_H

#include "safetensors.h"

/* Returns the file's text, from a value that holds it as bytes or as a Python string. The caller
 * frees it. With a `cast`, the text names the new dtype, or else loaders would convert the weights
 * back. CAIRN_INVALID: the value is something else. */
cairn_status config_text(const cairn_value *value, cairn_dtype cast, safetensors_warn warn,
                         char **text, cairn_error *error);

#endif
