/* Time the merge, check and encoding of one layout, from the descriptions of simulated ranks.
 * Each rank holds ROWS rows of every tensor. Prints the seconds and the peak memory. */
#include <string.h>

#include "common.h"
#include "model/description.h"
#include "model/merge.h"

struct job {
    uint64_t ranks;
    uint64_t tensors;
    uint64_t rows;
    uint64_t columns;
};

static void describe_rank(const struct job *job, uint64_t rank, struct buffer *description) {
    cairn_error error;
    cairn_state *state = NULL;
    char name[64];
    require_ok(cairn_state_new(&state, &error), &error);
    for (uint64_t i = 0; i < job->tensors; i++) {
        snprintf(name, sizeof name, "model.layers.%zu.weight", (size_t)i);
        /* A range of a file needs no memory, and a merge never reads it. */
        cairn_shard shard = {.size = sizeof shard,
                             .name = name,
                             .dtype = CAIRN_F32,
                             .ndim = 2,
                             .shape = (uint64_t[]){job->ranks * job->rows, job->columns},
                             .offset = (uint64_t[]){rank * job->rows, 0},
                             .extent = (uint64_t[]){job->rows, job->columns},
                             .memory = CAIRN_FILE,
                             .file_offset = i * job->rows * job->columns * sizeof(float)};
        require_ok(cairn_state_add(state, &shard, &error), &error);
    }
    require_ok(describe_state(description, state, &error), &error);
    cairn_state_free(state);
}

/* getrusage() would count the memory of the process that started this one. */
static double peak_bytes(void) {
    static const char field[] = "VmHWM:";
    char line[256];
    double bytes = 0;
    FILE *status = fopen("/proc/self/status", "re");
    require(status != NULL, "cannot read /proc/self/status");
    while (fgets(line, sizeof line, status)) {
        if (strncmp(line, field, strlen(field)) == 0)
            bytes = 1024 * strtod(line + strlen(field), NULL);
    }
    fclose(status);
    return bytes;
}

int main(int argc, char **argv) {
    require(argc == 5, "usage: bench_merge RANKS TENSORS ROWS COLUMNS");
    struct job job = {parse_count(argv[1]), parse_count(argv[2]), parse_count(argv[3]),
                      parse_count(argv[4])};
    struct buffer *descriptions = calloc(job.ranks, sizeof *descriptions);
    struct reader *readers = calloc(job.ranks, sizeof *readers);
    require(descriptions && readers, "out of memory");
    for (uint64_t rank = 0; rank < job.ranks; rank++) {
        describe_rank(&job, rank, &descriptions[rank]);
        readers[rank] = reader_of(descriptions[rank].data, descriptions[rank].size);
    }

    cairn_error error;
    struct layout layout = {0};
    struct buffer encoding = {0};
    double start = seconds_now();
    require_ok(merge_layout(&layout, readers, job.ranks, &error), &error);
    layout_encode(&encoding, &layout);
    printf("seconds %f\nbytes %.0f\n", seconds_now() - start, peak_bytes());

    require(!encoding.failed && layout.count == job.tensors, "the layout lacks tensors");
    for (size_t i = 0; i < layout.count; i++)
        require(layout.tensors[i].shard_count == job.ranks, "the layout lacks shards");

    buffer_free(&encoding);
    layout_clear(&layout);
    for (uint64_t rank = 0; rank < job.ranks; rank++) buffer_free(&descriptions[rank]);
    free(descriptions);
    free(readers);
    return 0;
}
