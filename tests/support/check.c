#include "support/check.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

typedef struct catcher {
    jmp_buf landing;
    test_outcome *outcome;
} catcher;

static _Thread_local catcher *innermost;
static _Thread_local char context[256];

static _Noreturn void leave(const test_outcome *outcome) {
    if (innermost) {
        *innermost->outcome = *outcome;
        longjmp(innermost->landing, 1);
    }
    print_error("%s\n", outcome->message);
    if (gettid() == getpid()) {
        if (outcome->result == TEST_SKIPPED) skip();
        fail();
    }
    abort();
}

void test_raise(const test_outcome *outcome) {
    if (outcome->result != TEST_PASSED) leave(outcome);
}

void test_catch(void (*body)(void *), void *argument, test_outcome *outcome) {
    catcher *outer = innermost;
    catcher mine = {.outcome = outcome};
    outcome->result = TEST_PASSED;
    innermost = &mine;
    if (setjmp(mine.landing) == 0) body(argument);
    innermost = outer;
}

void test_fail(const char *file, int line, const char *format, ...) {
    char cause[1536];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    test_outcome outcome = {.result = TEST_FAILED};
    (void)snprintf(outcome.message, sizeof outcome.message, "%s:%d: %s%s%s", file, line, context,
                   context[0] ? ": " : "", cause);
    leave(&outcome);
}

void test_skip(const char *reason) {
    test_outcome outcome = {.result = TEST_SKIPPED};
    (void)snprintf(outcome.message, sizeof outcome.message, "skipped: %s", reason);
    leave(&outcome);
}

void test_context(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
}

void *test_alloc(size_t bytes) {
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory) FAIL("no memory for %zu bytes", bytes);
    return memory;
}

void test_check_equal(const char *file, int line, const char *what, int64_t actual,
                      int64_t expected) {
    if (actual != expected)
        test_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
}

void test_check_between(const char *file, int line, const char *what, int64_t actual, int64_t low,
                        int64_t high) {
    if (actual >= low && actual <= high) return;
    test_fail(file, line, "%s is %" PRId64 ", not from %" PRId64 " to %" PRId64, what, actual, low,
              high);
}

void test_check_string(const char *file, int line, const char *actual, const char *expected) {
    if (actual && expected ? strcmp(actual, expected) == 0 : actual == expected) return;
    test_fail(file, line, "got \"%s\", not \"%s\"", actual ? actual : "(null)",
              expected ? expected : "(null)");
}

void test_check_contains(const char *file, int line, const char *text, const char *const *words) {
    for (; *words; words++) {
        if (!text || !strstr(text, *words))
            test_fail(file, line, "\"%s\" is not in: %s", *words, text ? text : "(null)");
    }
}
