/* Which host and path the settings lead to. Nothing is sent. */
#include <stdlib.h>

#include "support/support.h"
#undef fail /* cmocka's, which the engine's replaces. */
#include "s3/settings.h"

static test_text url_of(const char *bucket, const char *const *variables) {
    CHECK_EQUAL(clearenv(), 0);
    for (; *variables != NULL; variables += 2)
        CHECK_EQUAL(setenv(variables[0], variables[1], 1), 0);
    struct arena arena = {0};
    struct s3_settings settings;
    cairn_error error;
    if (s3_settings_read(&settings, bucket, &arena, &error) != CAIRN_OK) FAIL("%s", error.message);
    test_text url = test_format("%s://%s%s", settings.scheme, settings.host, settings.path);
    arena_free(&arena);
    return url;
}

static void aws_is_addressed_by_host_where_its_certificate_allows(void **unused) {
    (void)unused;
    CHECK_STRING(url_of("runs", WORDS(NULL)).text, "https://runs.s3.us-east-1.amazonaws.com");
    CHECK_STRING(url_of("my.runs", WORDS("AWS_DEFAULT_REGION", "eu-west-1")).text,
                 "https://s3.eu-west-1.amazonaws.com/my.runs");
    CHECK_STRING(
        url_of("runs", WORDS("AWS_REGION", "cn-north-1", "AWS_DEFAULT_REGION", "other")).text,
        "https://runs.s3.cn-north-1.amazonaws.com.cn");
    CHECK_STRING(url_of("runs", WORDS("AWS_S3_ADDRESSING_STYLE", "path")).text,
                 "https://s3.us-east-1.amazonaws.com/runs");
}

static void another_server_is_addressed_by_path(void **unused) {
    (void)unused;
    CHECK_STRING(url_of("runs", WORDS("AWS_ENDPOINT_URL", " HTTP://[::1]:9000/s3/\n")).text,
                 "http://[::1]:9000/s3/runs");
    CHECK_STRING(
        url_of("runs", WORDS("AWS_ENDPOINT_URL", "http://a", "AWS_ENDPOINT_URL_S3", "https://b"))
            .text,
        "https://b/runs");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(aws_is_addressed_by_host_where_its_certificate_allows),
        cmocka_unit_test(another_server_is_addressed_by_path),
    };
    return TEST_MAIN(tests, argc, argv);
}
