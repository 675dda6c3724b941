/* The geometry of boxes, against loops over their elements. */
#include "boxes.h"
#include "support/support.h"

#define TRIALS 5000

/* The elements that two boxes share, as positions in each. */
struct shared {
    uint64_t count;
    uint64_t stored[SMALL_ELEMENTS];
    uint64_t wanted[SMALL_ELEMENTS];
};

static void check_blocks(const struct overlap *overlap, const struct shared *shared, uint64_t first,
                         uint64_t end) {
    while (first < end) {
        struct block block = overlap_block(overlap, first, end);
        CHECK_BETWEEN(block.rows * block.width, 1, end - first);
        for (uint64_t i = 0; i < block.rows * block.width; i++, first++) {
            uint64_t row = i / block.width;
            uint64_t column = i % block.width;
            CHECK_EQUAL(block.stored + row * block.stored_pitch + column, shared->stored[first]);
            CHECK_EQUAL(block.wanted + row * block.wanted_pitch + column, shared->wanted[first]);
        }
    }
}

static void check_overlap(test_random *random) {
    struct small_box whole = random_shape(random);
    struct small_box stored = random_part(random, whole);
    struct small_box wanted = random_part(random, whole);
    struct overlap overlap;
    struct shared shared = {0};
    bool found = overlap_find(whole.ndim, as_box(&stored), as_box(&wanted), &overlap);
    for (uint64_t position = 0; position < count_elements(&stored); position++) {
        if (found) CHECK_EQUAL(overlap_before(&overlap, position), shared.count);
        int64_t target = locate(&stored, position, &wanted);
        if (target < 0) continue;
        shared.stored[shared.count] = position;
        shared.wanted[shared.count++] = (uint64_t)target;
    }
    CHECK_EQUAL(found, shared.count > 0);
    if (!found) return;
    CHECK_EQUAL(overlap.elements, shared.count);
    CHECK_EQUAL(overlap_before(&overlap, count_elements(&stored)), shared.count);

    uint64_t slice = test_random_below(random, shared.count);
    check_blocks(&overlap, &shared, 0, slice);
    check_blocks(&overlap, &shared, slice, shared.count);
}

static void blocks_pair_up_exactly_the_shared_elements(void **unused) {
    (void)unused;
    test_random random = {test_seed(1)};
    for (int trial = 0; trial < TRIALS; trial++) check_overlap(&random);
}

static void whole_rows_are_one_run_and_columns_one_block(void **unused) {
    (void)unused;
    const struct small_box whole = {3, {0, 0, 0}, {5, 4, 3}};
    const struct small_box rows = {3, {1, 0, 0}, {3, 4, 3}};
    const struct small_box columns = {3, {0, 1, 0}, {5, 2, 3}};
    struct overlap overlap;
    CHECK(overlap_find(3, as_box(&whole), as_box(&rows), &overlap));
    CHECK_EQUAL(overlap_block(&overlap, 0, 36).width, 36);
    CHECK(overlap_find(3, as_box(&whole), as_box(&columns), &overlap));
    struct block block = overlap_block(&overlap, 0, 30);
    CHECK(block.width == 6 && block.rows == 5 && block.stored_pitch == 12 && block.stored == 3);
}

static void a_flat_range_becomes_few_boxes_in_order(void **unused) {
    (void)unused;
    test_random random = {test_seed(2)};
    for (int trial = 0; trial < TRIALS; trial++) {
        struct small_box whole = random_shape(&random);
        uint64_t end = 1 + test_random_below(&random, count_elements(&whole));
        int boxes = 0;
        for (uint64_t first = test_random_below(&random, end); first < end; boxes++) {
            struct small_box box = {.ndim = whole.ndim};
            uint64_t count =
                box_from_flat(box.ndim, whole.extent, first, end, box.offset, box.extent);
            CHECK_BETWEEN(count, 1, end - first);
            CHECK_EQUAL(count, count_elements(&box));
            for (uint64_t i = 0; i < count; i++, first++)
                CHECK_EQUAL(locate(&box, i, &whole), first);
        }
        CHECK_BETWEEN(boxes, 1, whole.ndim ? 2 * whole.ndim - 1 : 1);
    }
}

static bool runs_lie_between_bytes(const struct small_box *box, const struct small_box *whole,
                                   int64_t bits) {
    int64_t end = 0;
    for (uint64_t i = 0; i < count_elements(box); i++) {
        int64_t position = locate(box, i, whole);
        if (position != end && (end * bits % 8 || position * bits % 8)) return false;
        end = position + 1;
    }
    return end * bits % 8 == 0;
}

static void a_packed_box_is_accepted_only_if_its_runs_lie_between_bytes(void **unused) {
    (void)unused;
    test_random random = {test_seed(3)};
    int accepted = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        cairn_dtype dtype = trial % 2 ? CAIRN_F4 : CAIRN_F6_E2M3;
        struct small_box whole = random_shape(&random);
        struct small_box box = random_part(&random, whole);
        CHECK(box_is_byte_aligned(CAIRN_U8, box.ndim, as_box(&box), whole.extent));
        if (!box_is_byte_aligned(dtype, box.ndim, as_box(&box), whole.extent)) continue;
        CHECK(runs_lie_between_bytes(&box, &whole, cairn_dtype_bits(dtype)));
        accepted++;
    }
    CHECK(accepted > TRIALS / 10);
}

static void sizes_at_the_limit_fit_and_none_wraps_around(void **unused) {
    (void)unused;
    const uint64_t huge = UINT64_C(1) << 32;
    CHECK(shape_fits(CAIRN_F32, SHAPE(CAIRN_MAX_BYTES / 4)));
    CHECK(!shape_fits(CAIRN_F32, SHAPE(CAIRN_MAX_BYTES / 4 + 1)));
    CHECK(shape_fits(CAIRN_F4, SHAPE(2, CAIRN_MAX_BYTES)));
    CHECK(!shape_fits(CAIRN_U8, SHAPE(huge, huge)));
    CHECK(!shape_fits(CAIRN_U8, SHAPE(0, huge, huge)));
    CHECK_EQUAL(shape_bytes(CAIRN_C128, SHAPE(huge, 3)), 48 * huge);

    const uint64_t shape[] = {4};
    CHECK(box_is_inside(1, (struct box){(uint64_t[]){4}, (uint64_t[]){0}}, shape));
    CHECK(!box_is_inside(1, (struct box){(uint64_t[]){2}, (uint64_t[]){UINT64_MAX}}, shape));
    CHECK(!box_is_inside(1, (struct box){(uint64_t[]){UINT64_MAX}, (uint64_t[]){2}}, shape));
}

static void shapes_and_boxes_read_as_in_numpy(void **unused) {
    (void)unused;
    uint64_t longest[CAIRN_MAX_AXES];
    for (int axis = 0; axis < CAIRN_MAX_AXES; axis++) longest[axis] = UINT64_MAX / 2;
    CHECK_STRING(shape_text(SCALAR).text, "[]");
    CHECK_STRING(shape_text(SHAPE(13, 7)).text, "[13, 7]");
    CHECK_STRING(box_text(2, as_box(&(struct small_box){2, {4, 0}, {3, 7}})).text, "[4:7, 0:7]");
    CHECK_CONTAINS(box_text(CAIRN_MAX_AXES, (struct box){longest, longest}).text, ", ...]");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_pair_up_exactly_the_shared_elements),
        cmocka_unit_test(whole_rows_are_one_run_and_columns_one_block),
        cmocka_unit_test(a_flat_range_becomes_few_boxes_in_order),
        cmocka_unit_test(a_packed_box_is_accepted_only_if_its_runs_lie_between_bytes),
        cmocka_unit_test(sizes_at_the_limit_fit_and_none_wraps_around),
        cmocka_unit_test(shapes_and_boxes_read_as_in_numpy),
    };
    return TEST_MAIN(tests, argc, argv);
}
