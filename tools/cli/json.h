/* Converts the library's results to JSON. JSON cannot hold NaN, infinities or bytes that are not
 * UTF-8, and Jansson cannot hold integers above 2^63. Those become strings: "NaN", "-Infinity",
 * "\\xff". */
#ifndef CAIRN_CLI_JSON_H
#define CAIRN_CLI_JSON_H

#include <jansson.h>

#include "cairn.h"

json_t *json_of_text(const char *text); /* null for NULL */
json_t *json_of_count(uint64_t count);
json_t *json_of_number(double number);
json_t *json_of_version(const cairn_version_info *version);
json_t *json_of_tensor(const cairn_tensor_info *tensor); /* null for NULL */
json_t *json_of_listing(const cairn_listing *listing);   /* Of one version. */

/* These take ownership of `value`. */
void json_put(json_t *object, const char *key, json_t *value);
void json_push(json_t *array, json_t *value);
void json_print(json_t *value);

#endif
