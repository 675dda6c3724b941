/* The wanted names of a load are the names in the state of any rank. */
#ifndef CAIRN_LOAD_WANTED_NAMES_H
#define CAIRN_LOAD_WANTED_NAMES_H

#include "group/group.h"
#include "model/state.h"

/* Zero is empty. */
struct wanted_names {
    struct arena arena;
    struct gathered parts; /* The memory that `names` point into. */
    const char **names;    /* Sorted. */
    size_t count;
    size_t *of_entry; /* For each entry of this rank's state, its index in `names`. */
};

cairn_status wanted_names_gather(struct group *group, cairn_status status, const cairn_state *state,
                                 struct wanted_names *wanted, cairn_error *error);
void wanted_names_free(struct wanted_names *wanted);

#endif
