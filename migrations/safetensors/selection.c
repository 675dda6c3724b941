#include "selection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "failure.h"
#include "format.h"

enum { EXAMPLES = 5, EXAMPLE_BYTES = 100 };

/* A count of names, and the first few of them as text. */
struct examples {
    size_t count;
    char text[EXAMPLES * (EXAMPLE_BYTES + sizeof ", \"\"") + sizeof ", ..."];
};

static void examples_add(struct examples *examples, const char *name, size_t length) {
    size_t used = strlen(examples->text);
    char *end = examples->text + used;
    size_t room = sizeof examples->text - used;
    int shown = length < EXAMPLE_BYTES ? (int)length : EXAMPLE_BYTES;
    if (examples->count < EXAMPLES)
        snprintf(end, room, "%s\"%.*s\"", used ? ", " : "", shown, name);
    if (examples->count == EXAMPLES) snprintf(end, room, ", ...");
    examples->count++;
}

enum obstacle { VALUE, PER_RANK, COMPLEX128, NO_OBSTACLE };

static const char *const obstacle_names[] = {"value", "per-rank tensor", "complex128 tensor"};

static enum obstacle obstacle_of(const cairn_tensor_info *saved) {
    if (saved->is_value) return VALUE;
    if (saved->sharing == CAIRN_PER_RANK) return PER_RANK;
    return saved->dtype == CAIRN_C128 ? COMPLEX128 : NO_OBSTACLE;
}

bool selection_is_metadata(const cairn_tensor_info *saved) {
    return saved->is_value && saved->sharing != CAIRN_PER_RANK &&
           strcmp(saved->name, SAFETENSORS_METADATA) == 0;
}

/* What follows `prefix` in `name`, or NULL. A prefix is whole parts; dots at its end don't count.
 */
static const char *strip(const char *name, const char *prefix) {
    size_t length = prefix != NULL ? strlen(prefix) : 0;
    while (length > 0 && prefix[length - 1] == '.') length--;
    if (length == 0) return name;
    bool under = strncmp(name, prefix, length) == 0 && name[length] == '.' && name[length + 1];
    return under ? name + length + 1 : NULL;
}

/* `name` is NULL for a tensor that is not under the prefix. */
static cairn_status export_name(cairn_store *store, const struct safetensors_export *request,
                                const cairn_tensor_info *saved, char **name, cairn_error *error) {
    const char *as_saved = strip(saved->name, request->under);
    const char *rest = request->canonical ? strip(saved->canonical, request->under) : as_saved;
    char *rewritten = NULL;
    *name = NULL;
    if (rest == NULL && as_saved != NULL) {
        /* The rules drop the prefix itself, as they do "module". */
        cairn_status status = cairn_canonical_name(store, as_saved, NULL, &rewritten, error);
        if (status != CAIRN_OK) return status;
        rest = rewritten;
    }
    if (rest == NULL) return CAIRN_OK;
    *name = strdup(rest);
    cairn_free(rewritten);
    return *name != NULL ? CAIRN_OK : memory_failure(error);
}

static cairn_status nothing_selected(const struct safetensors_export *request, cairn_error *error) {
    struct examples prefixes = {0};
    const char *last = "";
    for (size_t i = 0; request->under != NULL && i < request->listing->count; i++) {
        const cairn_tensor_info *saved = request->listing->items[i];
        if (obstacle_of(saved) != NO_OBSTACLE) continue;
        if (strip(saved->canonical, request->under) != NULL) {
            return failure(error, CAIRN_MISMATCH,
                           "no tensor was saved under \"%s\", but \"%.200s\" is there by its "
                           "canonical name; add --canonical",
                           request->under, saved->name);
        }
        size_t length = strcspn(saved->name, ".");
        if (strncmp(last, saved->name, length + 1) != 0)
            examples_add(&prefixes, saved->name, length);
        last = saved->name;
    }
    if (prefixes.count == 0) {
        return failure(error, CAIRN_MISMATCH,
                       "the version has no tensor that safetensors can hold");
    }
    return failure(error, CAIRN_MISMATCH, "no tensor is under \"%s\"; the names begin with %s",
                   request->under, prefixes.text);
}

static int by_name(const void *left, const void *right) {
    const struct selected *a = left;
    const struct selected *b = right;
    return strverscmp(a->name, b->name);
}

static cairn_status check_names(const struct selection *selection, cairn_error *error) {
    for (size_t i = 0; i < selection->count; i++) {
        const struct selected *item = &selection->items[i];
        json_t *text = json_string(item->name);
        bool valid = text != NULL && strcmp(item->name, SAFETENSORS_METADATA) != 0;
        json_decref(text);
        if (!valid) {
            return failure(
                error, CAIRN_INVALID,
                "cannot export \"%.200s\": in safetensors a name is UTF-8, and is not %s",
                item->saved->name, SAFETENSORS_METADATA);
        }
        if (i > 0 && by_name(item - 1, item) == 0) {
            return failure(error, CAIRN_MISMATCH,
                           "\"%.200s\" and \"%.200s\" would both be exported as \"%.200s\"; leave "
                           "out --canonical, or change the rules",
                           item[-1].saved->name, item->saved->name, item->name);
        }
    }
    return CAIRN_OK;
}

cairn_status selection_make(cairn_store *store, const struct safetensors_export *request,
                            struct selection *selection, cairn_error *error) {
    const cairn_listing *listing = request->listing;
    *selection = (struct selection){.items = calloc(listing->count + 1, sizeof *selection->items)};
    if (selection->items == NULL) return memory_failure(error);
    struct examples left_out[NO_OBSTACLE] = {0};
    for (size_t i = 0; i < listing->count; i++) {
        struct selected item = {.saved = listing->items[i]};
        if (selection_is_metadata(item.saved)) continue;
        cairn_status status = export_name(store, request, item.saved, &item.name, error);
        if (status != CAIRN_OK) return status;
        if (item.name == NULL) continue;
        enum obstacle obstacle = obstacle_of(item.saved);
        if (obstacle == NO_OBSTACLE) {
            selection->items[selection->count++] = item;
        } else {
            examples_add(&left_out[obstacle], item.saved->name, strlen(item.saved->name));
            free(item.name);
        }
    }
    for (size_t i = 0; i < NO_OBSTACLE; i++) {
        if (left_out[i].count == 0) continue;
        request->warn("leaving out %zu %s%s, which safetensors cannot hold: %s", left_out[i].count,
                      obstacle_names[i], left_out[i].count == 1 ? "" : "s", left_out[i].text);
    }
    if (selection->count == 0) return nothing_selected(request, error);
    qsort(selection->items, selection->count, sizeof *selection->items, by_name);
    return check_names(selection, error);
}

void selection_free(struct selection *selection) {
    for (size_t i = 0; i < selection->count; i++) free(selection->items[i].name);
    free(selection->items);
}
