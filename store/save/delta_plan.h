/* Before a save with deltas writes anything, it decides from the parent's metadata which chunks may
 * become deltas (see format/chain.h), and which segment each goes to. All of it is local.
 *
 * A version pins every file that its chains pass through: the file must stay on disk whole. So
 * chunks are divided into classes that behave alike, each with segments of its own:
 *
 *   narrow  Numbers of one or two bytes, such as bf16 weights, of which few change in a step.
 *   wide    Larger numbers, such as fp32 masters, which all change in their low bits.
 *   whole   Chunks whose last deltas were too large to store, such as Adam's moments.
 *
 * All chains of a class start again from whole chunks once they pin too many files or bytes. */
#ifndef CAIRN_SAVE_DELTA_PLAN_H
#define CAIRN_SAVE_DELTA_PLAN_H

#include "save/write_job.h"

/* Set each task's `parent`, with its links in `links`, its `delta_use` and its `destination`. A
 * parent that cannot be found only means that the chunk is stored whole. */
cairn_status delta_plan(const struct write_job *job, struct segment_cache *parents,
                        struct arena *links, cairn_error *error);

/* The `misses` for the metadata of a task's chunk that is stored whole. `missed` says that a delta
 * was tried, and was too large. */
uint8_t delta_misses_after(const struct chunk_task *task, bool missed);

#endif
