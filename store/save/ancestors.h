/* What a save takes from its ancestors: a layout and chunks to use again, and which infinities are
 * old. They come from its parent and, for a full save whose parent is partial, also from the last
 * full version. A save does not fail if their indexes are lost. */
#ifndef CAIRN_SAVE_ANCESTORS_H
#define CAIRN_SAVE_ANCESTORS_H

#include "save/save_state.h"

/* Fetch their tables, and tell the write jobs where to look for chunks. `layout` is the save's.
 * `archive` may be NULL. */
cairn_status ancestors_study(struct save *save, const struct layout *layout, struct tier *archive,
                             cairn_error *error);

/* Local. Whether a catalog that has changed since then still has all that the save relies on. */
bool ancestors_are_kept(const struct save *save, const struct catalog *catalog);

#endif
