/* The volume suite on a directory, and what only a directory does. */
#include <unistd.h>

#include "volume/suite.h"

static void a_file_at_the_address_is_not_a_volume(test_rank *me) {
    (void)me;
    cairn_error error;
    test_write_file("file", "", 0);
    for (const char *const *address = WORDS("file", "file/below"); *address; address++) {
        struct volume *volume = NULL;
        uint64_t identity = 0;
        EXPECT_OK(volume_open(*address, &volume, &error));
        EXPECT(CAIRN_NOT_A_STORE, volume_identify(volume, &identity, &error));
        volume_close(volume);
    }
}

static void a_link_leads_to_the_same_volume(test_rank *me) {
    (void)me;
    cairn_error error;
    struct volume *volumes[] = {create_volume("real"), NULL};
    CHECK_EQUAL(symlink("real", "link"), 0);
    volumes[1] = create_volume("link");
    uint64_t identities[2];
    for (size_t i = 0; i < 2; i++) {
        EXPECT_OK(volume_identify(volumes[i], &identities[i], &error));
        volume_close(volumes[i]);
    }
    CHECK_EQUAL(identities[0], identities[1]);
}

static void a_reserve_takes_space_and_gives_it_back(test_rank *me) {
    (void)me;
    struct volume *volume = create_volume("volume");
    volume_reserve(volume, MIB);
    CHECK_EQUAL(test_tree_bytes("volume"), MIB);
    volume_reserve(volume, 0);
    CHECK_EQUAL(test_tree_bytes("volume"), 0);
    volume_close(volume);
}

static void a_removed_draft_is_another_writers_doing_unless_its_folder_is_gone(test_rank *me) {
    (void)me;
    cairn_error error;
    for (int whole = 0; whole <= 1; whole++) {
        struct volume *volume = create_volume("volume");
        struct volume_file *draft = NULL;
        EXPECT_OK(volume_begin_draft(volume, "file", &draft, &error));
        EXPECT_OK(volume_flush(draft, &error));
        test_remove_tree(whole ? "volume" : volume_file_name(draft));
        EXPECT(whole ? CAIRN_IO : CAIRN_BUSY, volume_publish(draft, PUBLISH_REPLACE, &error));
        volume_close_file(draft);
        volume_close(volume);
    }
}

static test_text relative_path(const char *name) {
    return test_format("%s", name);
}

int main(int argc, char **argv) {
    static const struct volume_kind directory = {.address = relative_path,
                                                 .has_limited_space = true};
    const struct CMUnitTest tests[] = {
        TEST_ON(1, a_file_at_the_address_is_not_a_volume),
        TEST_ON(1, a_link_leads_to_the_same_volume),
        TEST_ON(1, a_removed_draft_is_another_writers_doing_unless_its_folder_is_gone),
        TEST_ON(1, a_reserve_takes_space_and_gives_it_back),
    };
    return run_volume_suite(&directory, argc, argv) + TEST_MAIN(tests, argc, argv);
}
