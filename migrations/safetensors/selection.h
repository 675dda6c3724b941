/* A selection is the tensors of a version that an export writes, with the names and dtypes that
 * they get. */
#ifndef CAIRN_SAFETENSORS_SELECTION_H
#define CAIRN_SAFETENSORS_SELECTION_H

#include "safetensors.h"

struct selected {
    const cairn_tensor_info *saved;
    char *name; /* This and the fields below describe the tensor as it is written. */
    cairn_dtype dtype;
    uint64_t bytes;
};

struct selection {
    struct selected *items; /* At least one; by name, with layer 2 before layer 10. */
    size_t count;
};

/* Choose the tensors, and warn of those that safetensors cannot hold. Local. Free `selection` also
 * after a failure. */
cairn_status selection_make(cairn_store *store, const struct safetensors_export *request,
                            safetensors_warn warn, struct selection *selection, cairn_error *error);
void selection_free(struct selection *selection);

/* Whether this is the value that keeps the header's metadata, or the one for config.json. */
bool selection_describes_model(const cairn_tensor_info *saved);

#endif
