#include "selection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "filter.h"
#include "floats.h"
#include "format.h"
#include "text.h"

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

bool selection_describes_model(const cairn_tensor_info *saved) {
    return saved->is_value && saved->sharing != CAIRN_PER_RANK &&
           (strcmp(saved->name, SAFETENSORS_METADATA) == 0 ||
            strcmp(saved->name, SAFETENSORS_CONFIG) == 0);
}

/* Whether the Python package saved this value only to rebuild a container. Leaving it out needs no
 * warning. */
static bool is_outline(const cairn_tensor_info *saved) {
    const uint32_t mask = 0xFFFF0001;
    const uint32_t outline_tag = 0x50790001;
    return saved->is_value && saved->sharing != CAIRN_PER_RANK &&
           (saved->tag & mask) == outline_tag;
}

/* What follows `prefix` in `name`, or NULL. A prefix is whole parts; dots at its end don't count.
 */
static const char *strip(const char *name, const char *prefix) {
    size_t length = (size_t)prefix_length(prefix);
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

/* The names that are left out or changed, of which the user is warned. */
struct pending_warnings {
    struct examples left_out[NO_OBSTACLE];
    struct examples overflowing;
    size_t filtered_out;
};

static void warn_of(const struct pending_warnings *warnings, cairn_dtype cast,
                    safetensors_warn warn) {
    for (size_t i = 0; i < NO_OBSTACLE; i++) {
        const struct examples *names = &warnings->left_out[i];
        if (names->count == 0) continue;
        warning(warn, "leaving out %zu %s%s, which safetensors cannot hold: %s", names->count,
                obstacle_names[i], names->count == 1 ? "" : "s", names->text);
    }
    if (warnings->overflowing.count == 0) return;
    warning(warn, "numbers that are too large for %s can become infinite in %s",
            cairn_dtype_name(cast), warnings->overflowing.text);
}

/* Whether to write the tensor. If so, its dtype and size are set. */
static bool admit(struct selected *item, struct filter *filter, cairn_dtype cast,
                  struct pending_warnings *warnings) {
    const cairn_tensor_info *saved = item->saved;
    enum obstacle obstacle = obstacle_of(saved);
    if (!filter_passes(filter, item->name)) {
        warnings->filtered_out++;
        return false;
    }
    if (obstacle != NO_OBSTACLE) {
        examples_add(&warnings->left_out[obstacle], saved->name, strlen(saved->name));
        return false;
    }
    item->dtype = saved->dtype;
    item->bytes = saved->bytes;
    if (cast == 0 || float_torch_name(saved->dtype) == NULL) return true;
    item->dtype = cast;
    item->bytes = saved->bytes * cairn_dtype_bits(cast) / cairn_dtype_bits(saved->dtype);
    if (float_overflows(saved, cast)) {
        examples_add(&warnings->overflowing, saved->name, strlen(saved->name));
    }
    return true;
}

cairn_status selection_make(cairn_store *store, const struct safetensors_export *request,
                            safetensors_warn warn, struct selection *selection,
                            cairn_error *error) {
    const cairn_listing *listing = request->listing;
    *selection = (struct selection){.items = calloc(listing->count + 1, sizeof *selection->items)};
    if (selection->items == NULL) return memory_failure(error);
    struct pending_warnings warnings = {0};
    struct filter filter;
    cairn_status status = filter_begin(&filter, &request->filter, error);
    for (size_t i = 0; i < listing->count && status == CAIRN_OK; i++) {
        struct selected item = {.saved = listing->items[i]};
        if (selection_describes_model(item.saved) || is_outline(item.saved)) continue;
        status = export_name(store, request, item.saved, &item.name, error);
        if (item.name != NULL && admit(&item, &filter, request->cast, &warnings)) {
            selection->items[selection->count++] = item;
        } else {
            free(item.name);
        }
    }
    warn_of(&warnings, request->cast, warn);
    if (listing->version->partial && request->under == NULL && request->filter.only.count == 0)
        warning(warn, "this version is partial; full:latest selects the newest that is not");
    if (status == CAIRN_OK && selection->count + warnings.filtered_out == 0) {
        status = nothing_selected(request, error);
    }
    if (status == CAIRN_OK) status = filter_check(&filter, warn, error);
    filter_free(&filter);
    if (status != CAIRN_OK) return status;
    if (selection->count == 0) return failure(error, CAIRN_MISMATCH, "every tensor is skipped");
    qsort(selection->items, selection->count, sizeof *selection->items, by_name);
    return check_names(selection, error);
}

void selection_free(struct selection *selection) {
    for (size_t i = 0; i < selection->count; i++) free(selection->items[i].name);
    free(selection->items);
}
