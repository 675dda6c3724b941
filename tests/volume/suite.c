#include "volume/suite.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/workers.h"

/* More than a volume would send in one piece, and no multiple of anything. */
enum { LARGE = (20 << 20) + 4321 };

static const struct volume_kind *kind;

/* ---- Helpers --------------------------------------------------------------------------------- */

void expect_status(const char *file, int line, cairn_status expected, cairn_status actual,
                   const cairn_error *error) {
    if (actual == expected && (actual == CAIRN_OK || error->status == actual)) return;
    test_fail(file, line, "expected %s, got %s: %s", cairn_status_name(expected),
              cairn_status_name(actual), actual != CAIRN_OK ? error->message : "");
}

static uint8_t *contents(size_t size, uint64_t seed) {
    uint8_t *bytes = test_alloc(size + 1);
    test_random_bytes(&(test_random){seed}, bytes, size);
    return bytes;
}

static struct volume *open_volume(const char *address) {
    cairn_error error;
    struct volume *volume = NULL;
    EXPECT_OK(volume_open(address, &volume, &error));
    return volume;
}

struct volume *create_volume(const char *address) {
    cairn_error error;
    struct volume *volume = open_volume(address);
    EXPECT_OK(volume_create(volume, true, &error));
    return volume;
}

static struct volume *new_volume(void) {
    return create_volume(kind->address("volume").text);
}

static struct volume_file *begin_draft(struct volume *volume, const char *name) {
    cairn_error error;
    struct volume_file *draft = NULL;
    EXPECT_OK(volume_begin_draft(volume, name, &draft, &error));
    return draft;
}

struct volume_file *flushed_draft(struct volume *volume, const char *name, size_t size,
                                  uint64_t seed) {
    cairn_error error;
    uint8_t *bytes = contents(size, seed);
    struct volume_file *draft = begin_draft(volume, name);
    EXPECT_OK(volume_write(draft, 0, bytes, size, &error));
    free(bytes);
    EXPECT_OK(volume_flush(draft, &error));
    return draft;
}

void write_file(struct volume *volume, const char *name, size_t size, uint64_t seed) {
    cairn_error error;
    struct volume_file *draft = flushed_draft(volume, name, size, seed);
    EXPECT_OK(volume_publish(draft, PUBLISH_REPLACE, &error));
    volume_close_file(draft);
}

static struct volume_file *open_file(const struct volume *volume, const char *name) {
    cairn_error error;
    struct volume_file *file = NULL;
    EXPECT_OK(volume_open_file(volume, name, &file, &error));
    return file;
}

static void check_range(const struct volume_file *file, const uint8_t *whole, size_t offset,
                        size_t size) {
    cairn_error error;
    uint8_t *found = test_alloc(size + 1);
    EXPECT_OK(volume_read(file, offset, found, size, &error));
    CHECK(memcmp(found, whole + offset, size) == 0);
    CHECK_EQUAL(found[size], 0);
    free(found);
}

static void check_contents(const struct volume_file *file, size_t size, uint64_t seed) {
    cairn_error error;
    uint64_t found = 0;
    EXPECT_OK(volume_file_size(file, &found, &error));
    CHECK_EQUAL(found, size);
    uint8_t *bytes = contents(size, seed);
    check_range(file, bytes, 0, size);
    free(bytes);
}

void check_file(const struct volume *volume, const char *name, size_t size, uint64_t seed) {
    cairn_error error;
    uint64_t found = 0;
    EXPECT_OK(volume_size(volume, name, &found, &error));
    CHECK_EQUAL(found, size);
    struct volume_file *file = open_file(volume, name);
    check_contents(file, size, seed);
    volume_close_file(file);
}

static void check_absent(const struct volume *volume, const char *name) {
    cairn_error error;
    uint64_t size = 0;
    struct volume_file *file = NULL;
    EXPECT(CAIRN_NOT_FOUND, volume_size(volume, name, &size, &error));
    EXPECT(CAIRN_NOT_FOUND, volume_open_file(volume, name, &file, &error));
    CHECK_CONTAINS(error.message, volume_file_address(volume_address(volume), name).text);
    CHECK(file == NULL);
}

static struct volume_listing list(const struct volume *volume, const char *prefix) {
    cairn_error error;
    struct volume_listing listing = {0};
    EXPECT_OK(volume_list(volume, prefix, &listing, &error));
    return listing;
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const struct volume_entry *)a)->name, ((const struct volume_entry *)b)->name);
}

test_text listed_names(const struct volume *volume, const char *prefix) {
    struct volume_listing listing = list(volume, prefix);
    struct volume_entry *entries = buffer_items(&listing.entries, struct volume_entry);
    size_t count = buffer_count(&listing.entries, struct volume_entry);
    sort(entries, count, sizeof *entries, compare_entries);
    test_text names = {""};
    for (size_t i = 0; i < count; i++) {
        names = entries[i].draft_of != NULL
                    ? test_format("%s(%s) ", names.text, entries[i].draft_of)
                    : test_format("%s%s ", names.text, entries[i].name);
    }
    volume_listing_free(&listing);
    return names;
}

static uint64_t identity_of(const char *address) {
    cairn_error error;
    uint64_t identity = 1;
    struct volume *volume = open_volume(address);
    EXPECT_OK(volume_identify(volume, &identity, &error));
    volume_close(volume);
    return identity;
}

/* Run `body` in a child process, which is then killed before it can clean up. */
static void run_until_killed(void (*body)(void *), void *argument) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        test_outcome outcome;
        test_catch(body, argument, &outcome);
        if (outcome.result == TEST_PASSED) (void)raise(SIGKILL);
        (void)fprintf(stderr, "%s\n", outcome.message);
        _exit(1);
    }
    int status = 0;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

/* ---- The volume ------------------------------------------------------------------------------ */

static void what_is_no_address_is_refused(void) {
    cairn_error error;
    struct volume *volume = NULL;
    EXPECT(CAIRN_INVALID, volume_open(NULL, &volume, &error));
    EXPECT(CAIRN_INVALID, volume_open("", &volume, &error));
    EXPECT(CAIRN_INVALID, volume_open("gopher://host/run", &volume, &error));
    char too_long[MAX_ADDRESS + 2] = "";
    memset(too_long, 'x', MAX_ADDRESS + 1);
    test_text start = kind->address("volume");
    memcpy(too_long, start.text, strlen(start.text)); /* NOLINT(bugprone-not-null-terminated-*) */
    EXPECT(CAIRN_INVALID, volume_open(too_long, &volume, &error));
    CHECK(volume == NULL);
    volume_close(NULL);
    volume_close_file(NULL);
}

static void a_volume_that_was_never_made_is_empty(void) {
    struct volume *volume = open_volume(kind->address("volume").text);
    CHECK_STRING(listed_names(volume, "").text, "");
    CHECK_STRING(listed_names(volume, "folder/").text, "");
    check_absent(volume, "file");
    CHECK_EQUAL(identity_of(volume_address(volume)) != 0, kind->always_exists);
    volume_close(volume);
}

static void making_a_volume_again_keeps_its_files(void) {
    cairn_error error;
    struct volume *volume = create_volume(kind->address("several/levels/down").text);
    write_file(volume, "file", 10, 1);
    EXPECT_OK(volume_create(volume, false, &error));
    EXPECT_OK(volume_create(volume, true, &error));
    check_file(volume, "file", 10, 1);
    CHECK_STRING(listed_names(volume, "").text, "file ");
    volume_close(volume);
}

static void addresses_of_one_volume_share_an_identity(void) {
    volume_close(create_volume(kind->address("run").text));
    volume_close(create_volume(kind->address("run2").text));
    uint64_t identity = identity_of(kind->address("run").text);
    CHECK(identity != 0);
    CHECK_EQUAL(identity_of(kind->address("run/").text), identity);
    CHECK(identity_of(kind->address("run2").text) != identity);
}

static void an_address_outlasts_the_working_directory(void) {
    struct volume *volume = new_volume();
    write_file(volume, "file", 10, 1);
    char before[PATH_MAX];
    CHECK(getcwd(before, sizeof before) != NULL && chdir("/") == 0);
    struct volume *again = open_volume(volume_address(volume));
    check_file(volume, "file", 10, 1);
    check_file(again, "file", 10, 1);
    CHECK_EQUAL(chdir(before), 0);
    volume_close(again);
    volume_close(volume);
}

static void addresses_and_names_may_hold_any_characters(void) {
    static const char name[] = "a b+c=d%41&e<f>?#~'\"é日";
    struct volume *volume = create_volume(kind->address("lr=1e+3 été/100%").text);
    write_file(volume, name, LARGE, 1);
    check_file(volume, name, LARGE, 1);
    CHECK_STRING(listed_names(volume, "a b+").text, test_format("%s ", name).text);
    volume_remove(volume, name);
    check_absent(volume, name);
    volume_close(volume);
}

/* ---- Names ----------------------------------------------------------------------------------- */

static void a_listing_keeps_to_its_prefix_and_folder(void) {
    struct volume *neighbour = create_volume(kind->address("volume2").text);
    write_file(neighbour, "foreign", 1, 1);
    volume_close(neighbour);
    struct volume *volume = new_volume();
    for (const char *const *name = WORDS("ab", "abc", "b", "folder/ab", "folder/c"); *name; name++)
        write_file(volume, *name, 1, 1);
    CHECK_STRING(listed_names(volume, "").text, "ab abc b folder ");
    CHECK_STRING(listed_names(volume, "ab").text, "ab abc ");
    CHECK_STRING(listed_names(volume, "abcd").text, "");
    CHECK_STRING(listed_names(volume, "folder/").text, "folder/ab folder/c ");
    CHECK_STRING(listed_names(volume, "folder/a").text, "folder/ab ");
    CHECK_STRING(listed_names(volume, "absent/").text, "");
    volume_close(volume);
}

static void a_listing_gives_the_right_size_or_none(void) {
    struct volume *volume = new_volume();
    write_file(volume, "file", 1234, 1);
    struct volume_listing listing = list(volume, "file");
    uint64_t size = buffer_items(&listing.entries, struct volume_entry)->size;
    CHECK(size == 1234 || (size == 0 && !volume_traits(volume_address(volume)).is_remote));
    volume_listing_free(&listing);
    volume_close(volume);
}

static void a_listing_shows_that_a_writer_was_there(void) {
    cairn_error error;
    struct volume *volume = open_volume(kind->address("volume").text);
    struct volume_listing listing = list(volume, "");
    CHECK(!listing.had_writer);
    volume_listing_free(&listing);
    struct volume_lock *lock = NULL;
    uint64_t token = 0;
    EXPECT_OK(volume_create(volume, true, &error));
    EXPECT_OK(volume_try_lock(volume, &lock, &token, &error));
    volume_unlock(volume, lock);
    listing = list(volume, "");
    CHECK(listing.had_writer);
    CHECK_EQUAL(listing.entries.size, 0);
    volume_listing_free(&listing);
    volume_close(volume);
}

static void removing_takes_one_file_and_may_be_repeated(void) {
    struct volume *volume = new_volume();
    write_file(volume, "file", 10, 1);
    write_file(volume, "file2", 10, 2);
    volume_remove(volume, "file");
    volume_remove(volume, "file");
    check_absent(volume, "file");
    check_file(volume, "file2", 10, 2);
    volume_close(volume);
}

/* ---- Reading --------------------------------------------------------------------------------- */

static void files_of_any_size_come_back(void) {
    static const size_t sizes[] = {0, 1, 4096, 128 * KIB, 128 * KIB + 1, 8 * MIB, 16 * MIB, LARGE};
    cairn_error error;
    struct volume *volume = new_volume();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        test_context("%zu bytes", sizes[i]);
        write_file(volume, "folder/file", sizes[i], i);
        EXPECT_OK(volume_sync(volume, "folder/", &error));
        EXPECT_OK(volume_sync(volume, "", &error));
        check_file(volume, "folder/file", sizes[i], i);
    }
    volume_close(volume);
}

static void reading_past_the_end_is_damage(void) {
    cairn_error error;
    uint8_t bytes[16];
    struct volume *volume = new_volume();
    for (size_t size = 10; size < 2 * MIB; size += MIB) {
        write_file(volume, "file", size, 1);
        struct volume_file *file = open_file(volume, "file");
        EXPECT_OK(volume_read(file, size - 10, bytes, 10, &error));
        EXPECT(CAIRN_DAMAGED, volume_read(file, size - 10, bytes, 11, &error));
        EXPECT(CAIRN_DAMAGED, volume_read(file, size + 5, bytes, 1, &error));
        CHECK_CONTAINS(error.message, volume_file_name(file));
        CHECK_STRING(volume_file_name(file),
                     volume_file_address(volume_address(volume), "file").text);
        volume_close_file(file);
    }
    volume_close(volume);
}

static void an_open_file_never_gives_the_bytes_of_its_replacement(void) {
    cairn_error error;
    struct volume *volume = new_volume();
    write_file(volume, "file", MIB, 1);
    struct volume_file *file = open_file(volume, "file");
    write_file(volume, "file", MIB, 2);
    uint8_t *old = contents(MIB, 1);
    uint8_t found[64];
    cairn_status status = volume_read(file, 0, found, sizeof found, &error);
    CHECK(status == CAIRN_DAMAGED || (status == CAIRN_OK && memcmp(found, old, sizeof found) == 0));
    free(old);
    volume_close_file(file);
    volume_close(volume);
}

struct shared_file {
    struct volume_file *file;
    const uint8_t *bytes;
};

static void read_at_random(test_rank *me) {
    const struct shared_file *shared = me->context;
    test_random random = {test_seed(1) + (uint64_t)me->rank};
    for (int round = 0; round < 25; round++) {
        size_t offset = test_random_below(&random, LARGE);
        size_t size = test_random_below(&random, min_u64(LARGE - offset, MIB) + 1);
        enum volume_hint hint = (enum volume_hint)test_random_below(&random, HINT_WRITE_BACK);
        if (round % 2 == 0) volume_hint(shared->file, hint, offset, size);
        check_range(shared->file, shared->bytes, offset, size);
    }
}

static void threads_read_one_file_whatever_the_hints(void) {
    struct volume *volume = new_volume();
    write_file(volume, "file", LARGE, 1);
    uint8_t *bytes = contents(LARGE, 1);
    struct shared_file shared = {open_file(volume, "file"), bytes};
    test_run_ranks(4, read_at_random, &shared);
    free(bytes);
    volume_close_file(shared.file);
    volume_close(volume);
}

/* ---- Writing --------------------------------------------------------------------------------- */

static void a_draft_is_unseen_until_it_is_published(void) {
    cairn_error error;
    struct volume *volume = new_volume();
    write_file(volume, "old", 10, 1);
    struct volume_file *added = flushed_draft(volume, "new", 20, 2);
    struct volume_file *replacement = flushed_draft(volume, "old", LARGE, 3);
    check_absent(volume, "new");
    check_file(volume, "old", 10, 1);
    EXPECT_OK(volume_publish(added, PUBLISH_REPLACE, &error));
    EXPECT_OK(volume_publish(replacement, PUBLISH_REPLACE, &error));
    check_file(volume, "new", 20, 2);
    check_file(volume, "old", LARGE, 3);
    volume_close_file(added);
    volume_close_file(replacement);
    CHECK_STRING(listed_names(volume, "").text, "new old ");
    volume_close(volume);
}

static void a_draft_that_is_closed_leaves_nothing(void) {
    struct volume *volume = new_volume();
    volume_close_file(begin_draft(volume, "empty"));
    volume_close_file(flushed_draft(volume, "small", 10, 1));
    volume_close_file(flushed_draft(volume, "large", LARGE, 1));
    CHECK_STRING(listed_names(volume, "").text, "");
    volume_close(volume);
}

enum { PIECE = 700001, PIECES = LARGE / PIECE + 1 };

/* The first piece is written last, as a file's header is. */
static cairn_status write_piece(void *context, unsigned worker, size_t item, cairn_error *error) {
    (void)worker;
    const struct shared_file *shared = context;
    size_t offset = (item + 1) % PIECES * PIECE;
    size_t size = min_u64(PIECE, LARGE - offset);
    cairn_status status = volume_write(shared->file, offset, shared->bytes + offset, size, error);
    volume_hint(shared->file, HINT_WRITE_BACK, offset, size);
    return status;
}

static void threads_write_one_draft_in_any_order(void) {
    cairn_error error;
    struct volume *volume = new_volume();
    uint8_t *bytes = contents(LARGE, 1);
    struct shared_file shared = {begin_draft(volume, "file"), bytes};
    struct work work = {.count = PIECES, .threads = 4, .context = &shared, .run = write_piece};
    EXPECT_OK(work_run(&work, &error));
    if (volume_traits(volume_address(volume)).reads_drafts) check_contents(shared.file, LARGE, 1);
    EXPECT_OK(volume_flush(shared.file, &error));
    EXPECT_OK(volume_publish(shared.file, PUBLISH_REPLACE, &error));
    volume_close_file(shared.file);
    check_file(volume, "file", LARGE, 1);
    free(bytes);
    volume_close(volume);
}

static void a_name_that_is_taken_is_refused_and_kept(void) {
    cairn_error error;
    struct volume *volume = new_volume();
    for (size_t size = 10; size <= LARGE + 10; size += LARGE) {
        struct volume_file *first = flushed_draft(volume, "folder/file", size, 1);
        struct volume_file *second = flushed_draft(volume, "folder/file", size, 2);
        EXPECT_OK(volume_publish(second, PUBLISH_IF_ABSENT, &error));
        EXPECT(CAIRN_CONFLICT, volume_publish(first, PUBLISH_IF_ABSENT, &error));
        volume_close_file(first);
        volume_close_file(second);
        check_file(volume, "folder/file", size, 2);
        CHECK_STRING(listed_names(volume, "folder/").text, "folder/file ");
        volume_remove(volume, "folder/file");
    }
    volume_close(volume);
}

enum { RACERS = 4 };

static void race_for_names(test_rank *me) {
    cairn_error error;
    struct volume *volume = open_volume(me->context);
    for (int round = 0; round < 20; round++) {
        test_text name = test_format("catalogs/%d", round);
        struct volume_file *draft = flushed_draft(volume, name.text, 100, (uint64_t)me->rank);
        test_barrier(me);
        cairn_status all[RACERS];
        cairn_status mine = volume_publish(draft, PUBLISH_IF_ABSENT, &error);
        if (mine != CAIRN_OK) EXPECT(CAIRN_CONFLICT, mine);
        volume_close_file(draft);
        me->transport->gather(me, &mine, all, sizeof mine);
        int winners = 0;
        for (int rank = 0; rank < me->ranks; rank++) winners += all[rank] == CAIRN_OK;
        CHECK_EQUAL(winners, 1);
        if (mine == CAIRN_OK) check_file(volume, name.text, 100, (uint64_t)me->rank);
    }
    volume_close(volume);
}

static void of_racing_writers_one_gets_the_name(void) {
    volume_close(new_volume());
    test_run_ranks(RACERS, race_for_names, kind->address("volume").text);
}

static void leave_a_draft(void *unused) {
    (void)unused;
    (void)flushed_draft(new_volume(), "file", LARGE, 2);
}

static void the_draft_of_a_killed_writer_is_listed_and_can_be_removed(void) {
    run_until_killed(leave_a_draft, NULL);
    struct volume *volume = new_volume();
    check_absent(volume, "file");
    CHECK_STRING(listed_names(volume, "").text, "(file) ");
    struct volume_listing listing = list(volume, "file");
    CHECK_EQUAL(buffer_count(&listing.entries, struct volume_entry), 1);
    write_file(volume, "file", 10, 1);
    volume_remove(volume, buffer_items(&listing.entries, struct volume_entry)->name);
    volume_listing_free(&listing);
    CHECK_STRING(listed_names(volume, "").text, "file ");
    check_file(volume, "file", 10, 1);
    volume_close(volume);
}

/* ---- Space and locking ----------------------------------------------------------------------- */

static void a_reserve_is_no_file(void) {
    struct volume *volume = new_volume();
    CHECK(volume_free_space(volume) > 0);
    CHECK_EQUAL(volume_free_space(volume) != UINT64_MAX, kind->has_limited_space);
    volume_reserve(volume, MIB);
    CHECK_STRING(listed_names(volume, "").text, "");
    volume_reserve(volume, 0);
    CHECK_STRING(listed_names(volume, "").text, "");
    volume_close(volume);
}

struct attempt {
    struct volume *volume;
    struct volume_lock *lock;
    uint64_t token;
};

static struct attempt try_lock(const char *name) {
    cairn_error error;
    struct attempt attempt = {.volume = create_volume(kind->address(name).text)};
    EXPECT_OK(volume_try_lock(attempt.volume, &attempt.lock, &attempt.token, &error));
    return attempt;
}

static void give_up(struct attempt attempt) {
    volume_unlock(attempt.volume, attempt.lock);
    volume_close(attempt.volume);
}

static void check_held_by(void *holder) {
    struct attempt attempt = try_lock("volume");
    CHECK_EQUAL(attempt.lock == NULL, volume_traits(kind->address("volume").text).has_locks);
    CHECK_EQUAL(attempt.token, ((const struct attempt *)holder)->token);
    give_up(attempt);
}

static void take_the_lock(void *unused) {
    (void)unused;
    CHECK(try_lock("volume").lock != NULL);
}

static void a_lock_names_its_holder_and_ends_with_it(void) {
    run_until_killed(take_the_lock, NULL);
    struct attempt holder = try_lock("volume");
    struct attempt other = try_lock("other");
    CHECK(holder.lock != NULL && other.lock != NULL && holder.token != other.token);
    check_held_by(&holder);
    run_until_killed(check_held_by, &holder);
    give_up(holder);
    give_up(other);
    run_until_killed(take_the_lock, NULL);
}

/* ---- The list -------------------------------------------------------------------------------- */

struct contract {
    void (*check)(void);
};

static void run_contract(void **contract) {
    test_context("%s", "");
    ((const struct contract *)*contract)->check();
}

static int enter(void **contract) {
    (void)contract;
    test_scratch_enter(true);
    return 0;
}

#define CONTRACT(name) \
    { #name, run_contract, enter, test_plan_leave, &(struct contract){name }, }

int run_volume_suite(const struct volume_kind *chosen, int argc, char **argv) {
    kind = chosen;
    const struct CMUnitTest contracts[] = {
        CONTRACT(what_is_no_address_is_refused),
        CONTRACT(a_volume_that_was_never_made_is_empty),
        CONTRACT(making_a_volume_again_keeps_its_files),
        CONTRACT(addresses_of_one_volume_share_an_identity),
        CONTRACT(an_address_outlasts_the_working_directory),
        CONTRACT(addresses_and_names_may_hold_any_characters),
        CONTRACT(a_listing_keeps_to_its_prefix_and_folder),
        CONTRACT(a_listing_gives_the_right_size_or_none),
        CONTRACT(a_listing_shows_that_a_writer_was_there),
        CONTRACT(removing_takes_one_file_and_may_be_repeated),
        CONTRACT(files_of_any_size_come_back),
        CONTRACT(reading_past_the_end_is_damage),
        CONTRACT(an_open_file_never_gives_the_bytes_of_its_replacement),
        CONTRACT(threads_read_one_file_whatever_the_hints),
        CONTRACT(a_draft_is_unseen_until_it_is_published),
        CONTRACT(a_draft_that_is_closed_leaves_nothing),
        CONTRACT(threads_write_one_draft_in_any_order),
        CONTRACT(a_name_that_is_taken_is_refused_and_kept),
        CONTRACT(of_racing_writers_one_gets_the_name),
        CONTRACT(the_draft_of_a_killed_writer_is_listed_and_can_be_removed),
        CONTRACT(a_reserve_is_no_file),
        CONTRACT(a_lock_names_its_holder_and_ends_with_it),
    };
    return TEST_MAIN(contracts, argc, argv);
}
