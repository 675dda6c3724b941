/** Cairn for MPI programs. Link libcairn_mpi as well as libcairn. */
#ifndef CAIRN_MPI_H
#define CAIRN_MPI_H

#include <mpi.h>

#include "cairn.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Open a store on a private duplicate of `comm`. Each rank names its own directory; ranks may
 *  share one, and need not have the one they had before.
 *
 *  Collective. Close the store before MPI_Finalize(). An asynchronous save commits in the
 *  background only under MPI_THREAD_MULTIPLE, and otherwise in the next collective call.
 */
CAIRN_API cairn_status cairn_open_mpi(MPI_Comm comm, const char *path, const cairn_options *options,
                                      cairn_store **store, cairn_error *error);

/** Like cairn_preemption_open(), on a private duplicate of `comm`. Collective. It works at any
 *  thread level. Close it before MPI_Finalize().
 */
CAIRN_API cairn_status cairn_preemption_open_mpi(MPI_Comm comm,
                                                 const cairn_preemption_options *options,
                                                 cairn_preemption **preemption, cairn_error *error);

#ifdef __cplusplus
}
#endif

#endif
