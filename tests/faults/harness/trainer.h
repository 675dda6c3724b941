/* What one rank of a job does to a store. Its state has a tensor that changes with every save, a
 * frozen one, replicas and a value; all of it follows from one number, the generation. Every step
 * that loads checks every byte, so a test needs to ask only which generation came back. */
#ifndef TESTS_FAULTS_TRAINER_H
#define TESTS_FAULTS_TRAINER_H

#include <cairn.h>

#include "support/shards.h"

enum verb {
    STEP_END,
    STEP_SAVE,       /* `generation` */
    STEP_SAVE_ASYNC, /* `generation`, and wait for it. */
    STEP_LOAD,       /* `selector` */
    STEP_ROLLBACK,   /* To `selector`, which holds `generation`, loading it. */
    STEP_MOVE_HEAD,  /* The same without loading, as the command line does it. */
    STEP_TAG,        /* `selector`, with the tag `word`. */
    STEP_PRUNE,      /* To the last `keep`. */
    STEP_SURVEY,     /* Peek at every version that has data. */
    STEP_VERIFY,
    STEP_REPAIR, /* Keeping the directory `word`. */
    STEP_ARCHIVE /* `selector`, into the directory `word`. */
};

struct step {
    enum verb verb;
    uint64_t generation;
    const char *selector;
    const char *word;
    uint64_t keep;
    bool spared; /* No fault strikes it, and it runs even if an earlier step failed. */
};

/* A set of generations, of which tests that use one have fewer than 64. */
#define GENERATION(n) (UINT64_C(1) << (n) % 64)

struct outcome {
    bool ran;
    cairn_error error;
    uint64_t generation; /* Loaded. */
    uint64_t version;    /* Loaded, or the head after a save. */
    bool fell_back;
    bool from_archive;
    uint64_t readable; /* The generations that a survey loaded, and... */
    int unreadable;    /* ...how many versions it could not. */
    int faults[CAIRN_FAULT_LOST + 1];
    char report[2048]; /* The faults' messages, or else this rank's warnings. */
};

struct trainer {
    cairn_store *store;
    int rank;
    test_state state;
    const test_shard *frozen;
};

/* Whether the weights change little between generations, so that deltas pay. It is true unless a
 * test needs the weights that the fixtures hold. */
extern bool trainer_drifts;

/* A column takes 120 bytes over all ranks. With 0 for `columns`, a shard is a few pages. */
enum { SEVERAL_CHUNKS = 45000 };
void trainer_prepare(struct trainer *trainer, int rank, int ranks, uint64_t columns);

void trainer_step(struct trainer *trainer, const struct step *step, struct outcome *outcome);

/* Neighbouring generations share an iteration, as a killed save and its retry do. */
static inline uint64_t iteration_of(uint64_t generation) {
    return generation / 2;
}

#endif
