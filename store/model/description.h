/* A description lists the shards that one rank holds, without their data. merge.h joins the
 * descriptions of all ranks into a layout. */
#ifndef CAIRN_MODEL_DESCRIPTION_H
#define CAIRN_MODEL_DESCRIPTION_H

#include "model/state.h"

/* Append the description of `state`. Its bytes change only when the layout might. */
cairn_status describe_state(struct buffer *description, const cairn_state *state,
                            cairn_error *error);

#endif
