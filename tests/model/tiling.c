/* Whether boxes cover a tensor exactly once, against a count for each element. */
#include "model/tiling.h"

#include "boxes.h"
#include "support/support.h"

#define TRIALS 10000
#define MAX_BOXES 24

struct cover {
    struct small_box whole;
    size_t count;
    struct small_box boxes[MAX_BOXES];
};

static struct tiling judge(const struct cover *cover) {
    struct tiling tiling;
    struct box boxes[MAX_BOXES] = {0};
    for (size_t i = 0; i < cover->count; i++) boxes[i] = as_box(&cover->boxes[i]);
    tiling_check(cover->whole.ndim, cover->whole.extent, boxes, cover->count, &tiling);
    return tiling;
}

static int times_covered(const struct cover *cover, const struct small_box *box, uint64_t nth) {
    int times = 0;
    for (size_t i = 0; i < cover->count; i++) times += locate(box, nth, &cover->boxes[i]) >= 0;
    return times;
}

static void split_a_box(test_random *random, struct cover *cover) {
    struct small_box *box = &cover->boxes[test_random_below(random, cover->count)];
    uint64_t axis = test_random_below(random, (uint64_t)box->ndim);
    if (box->extent[axis] < 2) return;
    struct small_box *rest = &cover->boxes[cover->count++];
    *rest = *box;
    box->extent[axis] = 1 + test_random_below(random, box->extent[axis] - 1);
    rest->offset[axis] += box->extent[axis];
    rest->extent[axis] -= box->extent[axis];
}

/* An exact cover, from which a box may then be taken, and to which one may be added. */
static struct cover random_cover(test_random *random) {
    struct cover cover = {.whole = random_shape(random), .count = 1};
    cover.boxes[0] = cover.whole;
    for (uint64_t cuts = test_random_below(random, MAX_BOXES - 1); cuts > 0; cuts--)
        split_a_box(random, &cover);
    if (test_random_below(random, 2)) {
        uint64_t taken = test_random_below(random, cover.count);
        cover.boxes[taken] = cover.boxes[--cover.count];
    }
    if (test_random_below(random, 2)) cover.boxes[cover.count++] = random_part(random, cover.whole);
    return cover;
}

static void check_evidence(const struct cover *cover, const struct tiling *tiling) {
    if (tiling->verdict == TILING_GAP) {
        struct small_box gap = {.ndim = cover->whole.ndim};
        for (int axis = 0; axis < gap.ndim; axis++) {
            gap.offset[axis] = tiling->offset[axis];
            gap.extent[axis] = tiling->extent[axis];
        }
        CHECK(count_elements(&gap) > 0);
        for (uint64_t i = 0; i < count_elements(&gap); i++)
            CHECK(locate(&gap, i, &cover->whole) >= 0 && times_covered(cover, &gap, i) == 0);
    } else if (tiling->verdict == TILING_OVERLAP) {
        const struct small_box *first = &cover->boxes[tiling->first];
        int shared = 0;
        for (uint64_t i = 0; i < count_elements(first); i++)
            shared += locate(first, i, &cover->boxes[tiling->second]) >= 0;
        CHECK(tiling->first != tiling->second && shared > 0);
    }
}

static void the_verdict_and_its_evidence_agree_with_a_count(void **unused) {
    (void)unused;
    test_random random = {test_seed(1)};
    int seen[TILING_NO_MEMORY + 1] = {0};
    for (int trial = 0; trial < TRIALS; trial++) {
        struct cover cover = random_cover(&random);
        struct tiling tiling = judge(&cover);
        bool exact = true;
        for (uint64_t i = 0; i < count_elements(&cover.whole); i++)
            exact = exact && times_covered(&cover, &cover.whole, i) == 1;
        CHECK_EQUAL(tiling.verdict == TILING_EXACT, exact);
        check_evidence(&cover, &tiling);
        seen[tiling.verdict]++;
    }
    CHECK(seen[TILING_EXACT] && seen[TILING_GAP] && seen[TILING_OVERLAP] &&
          !seen[TILING_NO_MEMORY]);
}

/* No straight cut divides it, so splitting never makes one. */
static void a_pinwheel_is_exact_only_with_its_hub(void **unused) {
    (void)unused;
    struct cover cover = {.whole = {2, {0, 0}, {3, 3}},
                          .count = 5,
                          .boxes = {{2, {0, 0}, {1, 2}},
                                    {2, {0, 2}, {2, 1}},
                                    {2, {2, 1}, {1, 2}},
                                    {2, {1, 0}, {2, 1}},
                                    {2, {1, 1}, {1, 1}}}};
    CHECK_EQUAL(judge(&cover).verdict, TILING_EXACT);
    cover.count--;
    struct tiling tiling = judge(&cover);
    CHECK_EQUAL(tiling.verdict, TILING_GAP);
    CHECK_STRING(box_text(2, (struct box){tiling.offset, tiling.extent}).text, "[1:2, 1:2]");
}

static void an_empty_tensor_needs_no_box(void **unused) {
    (void)unused;
    CHECK_EQUAL(judge(&(struct cover){.whole = {2, {0, 0}, {8, 0}}}).verdict, TILING_EXACT);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_verdict_and_its_evidence_agree_with_a_count),
        cmocka_unit_test(a_pinwheel_is_exact_only_with_its_hub),
        cmocka_unit_test(an_empty_tensor_needs_no_box),
    };
    return TEST_MAIN(tests, argc, argv);
}
