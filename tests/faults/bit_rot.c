/* Flip one bit of one file, or cut one file short, at random, over every kind of file. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "faults/harness/nodes.h"

#define HEAD 3
#define ALL_GENERATIONS (GENERATION(1) | GENERATION(2) | GENERATION(3))

static const char *const kinds[] = {".chunks", ".chunks", ".table", ".layout", ".a", ".b"};

struct score {
    long flips;
    long cuts;
    long read_around;
    long fell_back;
    long refused;
};

/* Uniform places would nearly all lie in tensors' bytes, so half are near a file's two ends. */
static uint64_t random_place(test_random *random, uint64_t length) {
    enum { NEAR = 256 };
    uint64_t near = test_random_below(random, length < NEAR ? length : NEAR);
    switch (test_random_below(random, 4)) {
    case 0:
        return near;
    case 1:
        return length - 1 - near;
    default:
        return test_random_below(random, length);
    }
}

static test_text damage_a_file(test_random *random, struct score *score) {
    test_files files = files_ending(NODES, kinds[test_random_below(random, COUNT(kinds))]);
    CHECK(files.count > 0);
    test_file file = files.items[test_random_below(random, files.count)];
    free(files.items);

    uint64_t place = random_place(random, file.bytes);
    bool cut = test_random_below(random, 4) == 0;
    test_context("trial %ld, %s %s at byte %" PRIu64, score->flips + score->cuts, file.path.text,
                 cut ? "cut" : "flipped", place);
    if (cut) cut_file(file.path.text, place);
    if (!cut) flip_bit(file.path.text, place * 8 + test_random_below(random, 8));
    score->cuts += cut;
    score->flips += !cut;
    return file.path;
}

static void check_load(const struct outcome *load, struct score *score) {
    if (!succeeded(load)) {
        CHECK_EQUAL(load->error.status, CAIRN_DAMAGED);
        score->refused++;
    } else if (load->generation != HEAD) {
        CHECK(load->fell_back && load->report[0]);
        score->fell_back++;
    } else {
        CHECK(!load->fell_back);
        score->read_around++;
    }
}

static void try_damage(const struct job *reader, bool redundant, test_random *random,
                       struct score *score) {
    snapshot("history", NODES);
    test_text path = damage_a_file(random, score);
    struct job job = *reader;
    const struct step steps[] = {RESUME, STEP(SURVEY, .spared = true), STEP(VERIFY, .spared = true),
                                 STEP(REPAIR, .spared = true), STEP(VERIFY, .spared = true)};
    memcpy(job.steps, steps, sizeof steps);
    struct result result = job_run(&job);
    if (!result.steps[0].ran) FAIL("%s", result.error.message);

    check_load(&result.steps[0], score);
    CHECK_EQUAL(result.steps[2].error.status, CAIRN_DAMAGED);
    CHECK(result.steps[2].faults[CAIRN_FAULT_DAMAGED] > 0);
    CHECK_CONTAINS(result.steps[2].report, path.text);
    /* A repair deletes nothing, but its commit replaces the catalog with the next generation. */
    CHECK(test_exists(path.text) != (strstr(path.text, "catalogs/") != NULL));
    CHECK_EQUAL(result.steps[3].error.status, result.steps[4].error.status);
    if (!redundant && !strstr(path.text, "catalog")) return;

    CHECK_EQUAL(result.steps[0].generation, HEAD);
    CHECK_EQUAL(result.steps[1].readable, ALL_GENERATIONS);
    if (!succeeded(&result.steps[4])) FAIL("after a repair: %s", result.steps[4].report);
}

static void try_store(const char *nodes, cairn_options options, struct job reader,
                      long long_trials) {
    struct job writer = {nodes, .options = options, .columns = reader.columns,
                         .steps = {SAVE(1), SAVE(2)}};
    job_succeed(&writer);
    options.compress = true;
    writer =
        (struct job){nodes, .options = options, .columns = reader.columns, .steps = {SAVE(HEAD)}};
    job_succeed(&writer);
    snapshot(NODES, "history");

    test_random random = {test_seed(4) + (uint64_t)long_trials};
    struct score score = {0};
    while (score.flips + score.cuts < (long_tier() ? long_trials : long_trials / 50))
        try_damage(&reader, options.copies > 1, &random, &score);
    print_message("%ld flips and %ld cuts: the head loaded %ld times, an older version %ld times, "
                  "and none %ld times\n",
                  score.flips, score.cuts, score.read_around, score.fell_back, score.refused);
}

static void damage_to_the_only_copy_is_found_and_never_loaded(void **unused) {
    (void)unused;
    try_store("0", (cairn_options){.copies = 1}, (struct job){.nodes = "0"}, 4000);
}

static void damage_to_the_only_copy_on_a_peer_is_found_and_never_loaded(void **unused) {
    (void)unused;
    try_store("01", (cairn_options){.copies = 1}, (struct job){.nodes = "10"}, 1000);
}

static void damage_to_one_of_two_copies_is_read_around_and_repaired(void **unused) {
    (void)unused;
    try_store("01", (cairn_options){.copies = 2}, (struct job){.nodes = "0", .further = "1"}, 3000);
}

static void damage_is_read_around_and_repaired_between_ranks(void **unused) {
    (void)unused;
    try_store("012", (cairn_options){.copies = 2}, (struct job){.nodes = "201"}, 2000);
}

static void damage_to_the_only_copy_of_a_chain_is_found_and_never_loaded(void **unused) {
    (void)unused;
    try_store("0", (cairn_options){.copies = 1, .delta = true}, (struct job){"0", .columns = 4000},
              2000);
}

static void damage_to_one_copy_of_a_chain_is_read_around_and_repaired(void **unused) {
    (void)unused;
    try_store("01", (cairn_options){.copies = 2, .delta = true},
              (struct job){"10", .columns = 4000}, 1000);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(damage_to_the_only_copy_is_found_and_never_loaded),
        TEST(damage_to_the_only_copy_on_a_peer_is_found_and_never_loaded),
        TEST(damage_to_one_of_two_copies_is_read_around_and_repaired),
        TEST(damage_is_read_around_and_repaired_between_ranks),
        TEST(damage_to_the_only_copy_of_a_chain_is_found_and_never_loaded),
        TEST(damage_to_one_copy_of_a_chain_is_read_around_and_repaired),
    };
    return TEST_MAIN(tests, argc, argv);
}
