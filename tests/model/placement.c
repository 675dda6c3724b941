/* Where copies go. */
#include "model/placement.h"

#include "support/support.h"

#define MAX_SITES 1024

static struct file_id segment(uint64_t save, uint32_t slot) {
    return (struct file_id){.id = save, .slot = slot, .kind = FILE_SEGMENT};
}

static void hold(struct inventory *inventory, struct file_id file, uint64_t size, uint32_t site) {
    inventory_add(inventory, (struct copy){.file = file, .size = size, .site = site});
    inventory_sort(inventory);
}

static size_t count_transfers(const struct placement *placement) {
    return buffer_count(&placement->transfers, struct transfer);
}

static const struct transfer *transfers_of(const struct placement *placement) {
    return buffer_items(&placement->transfers, struct transfer);
}

/* As "save:from>to", in order. Frees the plan. */
static test_text finish(struct placement *placement) {
    test_text list = {""};
    for (size_t i = 0; i < count_transfers(placement); i++) {
        const struct transfer *move = &transfers_of(placement)[i];
        test_append(&list,
                    test_format("%d:%u>%u", (int)move->file.id, move->from.site, move->to).text);
    }
    placement_free(placement);
    return list;
}

/* Every site wrote one segment, and hosts have `per_host` sites each. */
static void check_job(uint32_t sites, uint32_t per_host, size_t copies) {
    uint64_t domains[MAX_SITES];
    size_t received[MAX_SITES] = {0};
    struct inventory inventory = {0};
    struct placement placement;
    test_context("%u sites, %u a host, %zu copies", sites, per_host, copies);
    for (uint32_t site = 0; site < sites; site++) {
        domains[site] = site / per_host;
        hold(&inventory, segment(1, site), MIB, site);
    }
    placement_begin(&placement, &inventory, domains, sites);
    for (uint32_t site = 0; site < sites; site++) {
        struct file_id file = segment(1, site);
        CHECK(place_bundle(&placement, &(struct bundle){.files = &file, .count = 1}, copies));
        CHECK_EQUAL(count_transfers(&placement), (site + 1) * (copies - 1));

        const struct transfer *moves = transfers_of(&placement) + site * (copies - 1);
        for (size_t i = 0; i < copies - 1; i++) {
            CHECK(moves[i].from.site == site && domains[moves[i].to] != domains[site]);
            for (size_t j = 0; j < i; j++) CHECK(domains[moves[i].to] != domains[moves[j].to]);
            CHECK_BETWEEN(++received[moves[i].to], 1, copies);
        }
    }
    placement_free(&placement);
    inventory_free(&inventory);
}

static void copies_go_to_other_hosts_and_spread_evenly(void **unused) {
    (void)unused;
    check_job(2, 1, 2);
    check_job(5, 1, 3);
    check_job(8, 4, 2);
    check_job(12, 4, 3);
    check_job(MAX_SITES, 8, 2);
}

static void one_host_still_gets_as_many_copies_as_it_has_sites(void **unused) {
    (void)unused;
    struct inventory inventory = {0};
    struct placement placement;
    struct file_id file = segment(1, 0);
    hold(&inventory, file, MIB, 1);
    placement_begin(&placement, &inventory, (uint64_t[]){7, 7, 7}, 3);
    CHECK(place_bundle(&placement, &(struct bundle){.files = &file, .count = 1}, 5));
    CHECK_STRING(finish(&placement).text, "1:1>2 1:1>0");
    inventory_free(&inventory);
}

static void a_segment_follows_the_older_ones_that_it_refers_to(void **unused) {
    (void)unused;
    struct inventory inventory = {0};
    struct placement placement;
    struct file_id files[] = {segment(2, 0), segment(1, 0)};
    const struct bundle bundle = {.files = files, .count = 2};
    hold(&inventory, files[0], KIB, 0);
    hold(&inventory, files[1], MIB, 0);
    hold(&inventory, files[1], MIB, 2);
    placement_begin(&placement, &inventory, (uint64_t[]){0, 1, 2, 3}, 4);
    for (int again = 0; again < 2; again++) CHECK(place_bundle(&placement, &bundle, 2));
    CHECK_STRING(finish(&placement).text, "2:0>2");
    inventory_free(&inventory);
}

static void nothing_is_planned_for_a_bundle_with_a_lost_file(void **unused) {
    (void)unused;
    struct inventory inventory = {0};
    struct placement placement;
    struct file_id files[] = {segment(2, 0), segment(1, 0)};
    hold(&inventory, files[0], KIB, 0);
    placement_begin(&placement, &inventory, (uint64_t[]){0, 1}, 2);
    CHECK(!place_bundle(&placement, &(struct bundle){.files = files, .count = 2}, 2));
    CHECK(!place_file(&placement, files[1], 1));
    CHECK_STRING(finish(&placement).text, "");
    inventory_free(&inventory);
}

static void a_lost_layout_is_made_from_its_twin(void **unused) {
    (void)unused;
    struct inventory inventory = {0};
    struct placement placement;
    struct file_id a = {.id = 5, .slot = TWIN_A, .kind = FILE_LAYOUT};
    struct file_id b = {.id = 5, .slot = TWIN_B, .kind = FILE_LAYOUT};
    hold(&inventory, b, KIB, 0);
    placement_begin(&placement, &inventory, (uint64_t[]){0}, 1);
    CHECK(place_file(&placement, a, 0) && place_file(&placement, b, 0));
    CHECK(file_equal(transfers_of(&placement)->from.file, b));
    CHECK(file_equal(transfers_of(&placement)->file, a));
    CHECK_STRING(finish(&placement).text, "5:0>0");
    inventory_free(&inventory);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_go_to_other_hosts_and_spread_evenly),
        cmocka_unit_test(one_host_still_gets_as_many_copies_as_it_has_sites),
        cmocka_unit_test(a_segment_follows_the_older_ones_that_it_refers_to),
        cmocka_unit_test(nothing_is_planned_for_a_bundle_with_a_lost_file),
        cmocka_unit_test(a_lost_layout_is_made_from_its_twin),
    };
    return TEST_MAIN(tests, argc, argv);
}
