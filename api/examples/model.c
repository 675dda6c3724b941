#include "model.h"

#include <math.h>
#include <mpi.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 480 };
enum { W1 = 0, B1 = W1 + HIDDEN * INPUTS, W2 = B1 + HIDDEN, B2 = W2 + HIDDEN };

const struct tensor tensors[TENSORS] = {
    {"hidden.weight", {W1, B1 - W1}, 2, {HIDDEN, INPUTS}},
    {"hidden.bias", {B1, HIDDEN}, 1, {HIDDEN}},
    {"output.weight", {W2, HIDDEN}, 2, {1, HIDDEN}},
    {"output.bias", {B2, 1}, 1, {1}},
};

static uint64_t mix(uint64_t x) {
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* From -1 to 1. */
static float noise(uint64_t seed) {
    return (float)(mix(seed) >> 40) * 0x1p-23F - 1;
}

/* MPI's own waits spin, which is slow when ranks outnumber cores, as they may on a laptop. */
static void sum_over_ranks(void *numbers, int count, MPI_Datatype type) {
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, numbers, count, type, MPI_SUM, MPI_COMM_WORLD, &request);
    for (int done = 0; !done; sched_yield()) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

void model_init(struct model *model) {
    MPI_Comm_rank(MPI_COMM_WORLD, &model->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &model->ranks);
    for (int i = 0; i < WEIGHTS; i++) model->weights[i] = noise(~(uint64_t)i) * (i < W2 ? 1 : 0.1F);
    model->own.first = WEIGHTS * model->rank / model->ranks;
    model->own.count = WEIGHTS * (model->rank + 1) / model->ranks - model->own.first;
    model->mean = calloc(2 * (size_t)model->own.count + 1, sizeof(float));
    if (model->mean == NULL) abort();
    model->variance = model->mean + model->own.count;
}

void model_free(struct model *model) {
    free(model->mean);
}

/* Returns the error on one sample, and adds its share of the batch's gradient if asked to. */
static float evaluate(const float *weights, uint64_t sample, float *gradient) {
    float x[INPUTS];
    for (int i = 0; i < INPUTS; i++) x[i] = noise(sample * INPUTS + (uint64_t)i);
    float target = sinf(2 * x[0] + x[1]) + x[2] * x[3] - fabsf(x[4] - x[5]) + x[6] * x[7];

    float hidden[HIDDEN];
    float error = weights[B2] - target;
    for (int h = 0; h < HIDDEN; h++) {
        float sum = weights[B1 + h];
        for (int i = 0; i < INPUTS; i++) sum += weights[W1 + h * INPUTS + i] * x[i];
        hidden[h] = tanhf(sum);
        error += weights[W2 + h] * hidden[h];
    }
    if (gradient == NULL) return error;

    float slope = 2 * error / BATCH;
    gradient[B2] += slope;
    for (int h = 0; h < HIDDEN; h++) {
        float inner = slope * weights[W2 + h] * (1 - hidden[h] * hidden[h]);
        gradient[W2 + h] += slope * hidden[h];
        gradient[B1 + h] += inner;
        for (int i = 0; i < INPUTS; i++) gradient[W1 + h * INPUTS + i] += inner * x[i];
    }
    return error;
}

void model_train(struct model *model, uint64_t step, uint64_t batch, float learning_rate) {
    float gradient[WEIGHTS] = {0};
    for (int i = model->rank; i < BATCH; i += model->ranks) {
        evaluate(model->weights, (batch + 1) * BATCH + (uint64_t)i, gradient);
    }
    sum_over_ranks(gradient, WEIGHTS, MPI_FLOAT);

    float update[WEIGHTS] = {0};
    float rate =
        learning_rate * sqrtf(1 - powf(0.999F, (float)step)) / (1 - powf(0.9F, (float)step));
    for (int i = 0; i < model->own.count; i++) {
        float slope = gradient[model->own.first + i];
        model->mean[i] += 0.1F * (slope - model->mean[i]);
        model->variance[i] += 0.001F * (slope * slope - model->variance[i]);
        update[model->own.first + i] = rate * model->mean[i] / (sqrtf(model->variance[i]) + 1e-8F);
    }
    sum_over_ranks(update, WEIGHTS, MPI_FLOAT);
    for (int i = 0; i < WEIGHTS; i++) model->weights[i] -= update[i];
}

double model_loss(const struct model *model) {
    double sum = 0;
    for (uint64_t sample = 0; sample < BATCH; sample++) {
        double error = evaluate(model->weights, sample, NULL);
        sum += error * error;
    }
    return sum / BATCH;
}

static uint64_t digest_of(int position, float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return mix((uint64_t)position << 32 | bits);
}

uint64_t model_digest(const struct model *model) {
    uint64_t digest = 0;
    for (int i = 0; i < model->own.count; i++) {
        int at = model->own.first + i;
        digest += digest_of(3 * at, model->weights[at]) + digest_of(3 * at + 1, model->mean[i]) +
                  digest_of(3 * at + 2, model->variance[i]);
    }
    sum_over_ranks(&digest, 1, MPI_UINT64_T);
    return digest;
}
