#include "kernels/dtype.h"

#include "support/support.h"

static void check_names(const char *const *names, unsigned bits, unsigned word, bool is_float,
                        bool has_statistics) {
    for (; *names != NULL; names++) {
        test_context("%s", *names);
        cairn_dtype dtype = cairn_dtype_from_name(*names);
        CHECK_STRING(cairn_dtype_name(dtype), *names);
        CHECK_EQUAL(cairn_dtype_bits(dtype), bits);
        CHECK_EQUAL(dtype_word_size(dtype), word);
        CHECK_EQUAL(dtype_is_float(dtype), is_float);
        CHECK_EQUAL(dtype_has_statistics(dtype), has_statistics);
    }
}

static void every_name_in_safetensors_is_known(void **state) {
    (void)state;
    check_names(WORDS("F4"), 4, 1, false, false);
    check_names(WORDS("F6_E2M3", "F6_E3M2"), 6, 1, false, false);
    check_names(WORDS("BOOL", "U8", "I8"), 8, 1, false, false);
    check_names(WORDS("U16", "I16"), 16, 2, false, false);
    check_names(WORDS("U32", "I32"), 32, 4, false, false);
    check_names(WORDS("U64", "I64"), 64, 8, false, false);
    check_names(WORDS("F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E8M0"), 8, 1, true,
                true);
    check_names(WORDS("F16", "BF16"), 16, 2, true, true);
    check_names(WORDS("F32"), 32, 4, true, true);
    check_names(WORDS("F64"), 64, 8, true, true);
    check_names(WORDS("C64"), 64, 4, false, true);
    check_names(WORDS("C128"), 128, 8, false, true);
}

static void what_is_no_dtype_has_no_name_or_size(void **state) {
    (void)state;
    const int others[] = {0, -1, CAIRN_F4 + 1, INT_MAX};
    for (size_t i = 0; i < COUNT(others); i++) {
        CHECK(cairn_dtype_name((cairn_dtype)others[i]) == NULL);
        CHECK_EQUAL(cairn_dtype_bits((cairn_dtype)others[i]), 0);
        CHECK(!dtype_has_statistics((cairn_dtype)others[i]));
    }
    CHECK_EQUAL(cairn_dtype_from_name("F3"), 0);
    CHECK_EQUAL(cairn_dtype_from_name(""), 0);
    CHECK_EQUAL(cairn_dtype_from_name(NULL), 0);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_name_in_safetensors_is_known),
        cmocka_unit_test(what_is_no_dtype_has_no_name_or_size),
    };
    return TEST_MAIN(tests, argc, argv);
}
