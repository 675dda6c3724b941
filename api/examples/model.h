/* A network with one hidden layer that learns a smooth function, data-parallel over all ranks.
 * As in ZeRO, every rank has all the weights but only its own part of Adam's moments. */
#ifndef EXAMPLE_MODEL_H
#define EXAMPLE_MODEL_H

#include <stdint.h>

enum { INPUTS = 8, HIDDEN = 128, TENSORS = 4, WEIGHTS = HIDDEN * INPUTS + HIDDEN + HIDDEN + 1 };

/* Elements [first, first + count) of the flat array of weights. */
struct range {
    int first;
    int count;
};

struct tensor {
    const char *name;
    struct range range;
    int ndim;
    uint64_t shape[2];
};

extern const struct tensor tensors[TENSORS];

struct model {
    int rank;
    int ranks;
    float weights[WEIGHTS];
    struct range own; /* The weights that this rank updates, and has the moments of. */
    float *mean;
    float *variance;
};

void model_init(struct model *model);
void model_free(struct model *model);

/* Take Adam's step number `step`, counted from 1, on one batch. Collective. */
void model_train(struct model *model, uint64_t step, uint64_t batch, float learning_rate);

/* The mean squared error on samples that are never trained on. The same on all ranks. */
double model_loss(const struct model *model);

/* A hash of every weight and moment, whatever the number of ranks. Collective. */
uint64_t model_digest(const struct model *model);

#endif
