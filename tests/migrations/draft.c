/* An export replaces an earlier one whole or not at all, wherever it fails or is interrupted. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "safetensors/draft.h"
#include "support/support.h"

static bool hide_proc;    /* Forces the hidden names that NFS needs. */
static int calls_to_trip; /* Counts down; 0 when nothing is to go wrong. */
static int trip_signal;   /* 0 for a failed call. */

static bool trips(void) {
    if (calls_to_trip == 0 || --calls_to_trip > 0) return false;
    if (trip_signal != 0) raise(trip_signal);
    errno = EIO;
    return trip_signal == 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
int __real_access(const char *path, int mode);
int __real_fsync(int fd);
int __real_linkat(int from_fd, const char *from, int to_fd, const char *to, int flags);
int __real_renameat(int from_fd, const char *from, int to_fd, const char *to);

int __wrap_access(const char *path, int mode) {
    return hide_proc && strncmp(path, "/proc/", 6) == 0 ? -1 : __real_access(path, mode);
}

int __wrap_fsync(int fd) {
    return trips() ? -1 : __real_fsync(fd);
}

int __wrap_linkat(int from_fd, const char *from, int to_fd, const char *to, int flags) {
    return trips() ? -1 : __real_linkat(from_fd, from, to_fd, to, flags);
}

int __wrap_renameat(int from_fd, const char *from, int to_fd, const char *to) {
    return trips() ? -1 : __real_renameat(from_fd, from, to_fd, to);
}
/* NOLINTEND(bugprone-reserved-identifier) */

struct form {
    const char *const *before;
    const char *const *after; /* The last is what a reader opens first. */
    const char *retired;
};

static void write_plainly(const char *const *names, const char *text) {
    test_remove_tree("out");
    CHECK(mkdir("out", 0777) == 0);
    for (; *names != NULL; names++) test_write_file(test_format("out/%s", *names).text, text, 3);
}

static cairn_status write_draft(const struct form *form) {
    cairn_error error;
    struct draft *draft = NULL;
    cairn_status status = draft_open("out/model", &draft, &error);
    for (const char *const *name = form->after; *name != NULL && status == CAIRN_OK; name++) {
        if (name[1] == NULL && form->retired) status = draft_retire(draft, form->retired, &error);
        int fd = -1;
        if (status == CAIRN_OK) status = draft_create(draft, *name, &fd, &error);
        if (status == CAIRN_OK && write(fd, "new", 3) != 3) status = CAIRN_IO;
    }
    if (status == CAIRN_OK) status = draft_publish(draft, &error);
    draft_close(draft);
    return status;
}

/* Whether all these files are there, with that text. */
static bool holds(const char *const *names, const char *text) {
    bool same = true;
    for (; *names != NULL && same; names++) {
        test_text path = test_format("out/%s", *names);
        char *found = test_exists(path.text) ? test_read_file(path.text, NULL) : NULL;
        same = found != NULL && strcmp(found, text) == 0;
        free(found);
    }
    return same;
}

static bool holds_only(const char *const *names, const char *text) {
    test_files files = test_list_files("out");
    free(files.items);
    size_t count = 0;
    while (names[count] != NULL) count++;
    return files.count == count && holds(names, text);
}

/* Each of these returns whether the trip was reached. */
static bool fail_once(const struct form *form) {
    cairn_status status = write_draft(form);
    CHECK(status == CAIRN_OK ? holds_only(form->after, "new") : holds_only(form->before, "old"));
    return calls_to_trip == 0;
}

static bool die_by(int number, const struct form *form) {
    pid_t child = fork();
    if (child == 0) {
        trip_signal = number;
        signal(SIGTERM, SIG_DFL);
        _exit((int)write_draft(form));
    }
    int outcome = 0;
    CHECK(waitpid(child, &outcome, 0) == child);
    CHECK(outcome == 0 || (WIFSIGNALED(outcome) && WTERMSIG(outcome) == number));
    return outcome != 0;
}

static bool terminate_once(const struct form *form) {
    bool died = die_by(SIGTERM, form);
    CHECK(holds_only(form->after, "new") || holds_only(form->before, "old"));
    return died;
}

static bool kill_once(const struct form *form) {
    bool died = die_by(SIGKILL, form);
    bool is_set = form->after[1] != NULL;
    bool unreadable = is_set && !test_exists("out/index");
    CHECK(holds(form->after, "new") || holds(form->before, "old") || unreadable);
    return died;
}

static void at_every_call(bool (*attempt)(const struct form *)) {
    const struct form forms[] = {
        {WORDS("model"), WORDS("model"), NULL},
        {WORDS("1", "2", "3", "index"), WORDS("1", "2", "index"), "3"},
    };
    for (size_t i = 0; i < 2 * COUNT(forms); i++) {
        hide_proc = i % 2 == 1;
        int call = 0;
        do {
            test_context("form %zu, hidden names %d, call %d", i / 2, hide_proc, ++call);
            write_plainly(forms[i / 2].before, "old");
            calls_to_trip = call;
        } while (attempt(&forms[i / 2]));
        calls_to_trip = 0;
        CHECK(call > 4);
        CHECK(holds_only(forms[i / 2].after, "new"));
    }
}

static void a_failure_leaves_the_earlier_export(void **unused) {
    (void)unused;
    at_every_call(fail_once);
}

static void sigterm_leaves_one_export_and_nothing_else(void **unused) {
    (void)unused;
    at_every_call(terminate_once);
}

static void sigkill_never_leaves_a_readable_mixture(void **unused) {
    (void)unused;
    at_every_call(kill_once);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_leaves_the_earlier_export),
        cmocka_unit_test(sigterm_leaves_one_export_and_nothing_else),
        cmocka_unit_test(sigkill_never_leaves_a_readable_mixture),
    };
    test_scratch_enter(false);
    int failures = TEST_MAIN(tests, argc, argv);
    test_scratch_leave();
    return failures;
}
