/* Assertions that are safe on any thread. cmocka's own may be used only on its main thread. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)

/* A pointer to options of that type: OPTIONS(cairn_load_options, .peek = true). */
#define OPTIONS(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})

/* A list of strings that ends with NULL. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))
#define CHECK_EQUAL(actual, expected) \
    test_check_equal(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))
#define CHECK_BETWEEN(actual, low, high)                                               \
    test_check_between(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(low), \
                       (int64_t)(high))
#define CHECK_STRING(actual, expected) test_check_string(__FILE__, __LINE__, actual, expected)
#define CHECK_CONTAINS(text, ...) test_check_contains(__FILE__, __LINE__, text, WORDS(__VA_ARGS__))

/* End the test, from cmocka's thread or from a rank. Elsewhere they abort the program. */
_Noreturn void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
_Noreturn void test_skip(const char *reason);

/* Words for this thread's failures to carry, such as the seed of a random round. */
void test_context(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory, or a failed test. Release it with free(). */
void *test_alloc(size_t bytes) __attribute__((returns_nonnull));

void test_check_equal(const char *file, int line, const char *what, int64_t actual,
                      int64_t expected);
void test_check_between(const char *file, int line, const char *what, int64_t actual, int64_t low,
                        int64_t high);
void test_check_string(const char *file, int line, const char *actual, const char *expected);
void test_check_contains(const char *file, int line, const char *text, const char *const *words);

typedef enum test_result { TEST_PASSED, TEST_FAILED, TEST_SKIPPED } test_result;

typedef struct test_outcome {
    test_result result;
    char message[2048];
} test_outcome;

/* Run `body` on this thread, and return its failure instead of raising it. */
void test_catch(void (*body)(void *), void *argument, test_outcome *outcome);

/* Fail or skip the test as `outcome` says. */
void test_raise(const test_outcome *outcome);

#endif
