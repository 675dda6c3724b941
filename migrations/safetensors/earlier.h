/* The earlier export is the one that a following export replaces. Its bytes are copied into the new
 * files, so that the store has to supply only what differs. */
#ifndef CAIRN_SAFETENSORS_EARLIER_H
#define CAIRN_SAFETENSORS_EARLIER_H

#include "output.h"

/* Fill this rank's files of the output with the tensors of the same name and size from the earlier
 * export. This affects only speed, since the load checks every byte, so it never fails. Local. */
void earlier_export_copy(const struct output *output);

#endif
