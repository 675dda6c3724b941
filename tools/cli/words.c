#include "words.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "terminal.h"

static struct words PRINTS(1, 2) words_of(const char *format, ...) {
    struct words words;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words.text, sizeof words.text, format, arguments);
    va_end(arguments);
    return words;
}

struct words as_bytes(uint64_t bytes) {
    if (bytes < 1024) return words_of("%" PRIu64 " B", bytes);
    const char *unit = "KMGTPE";
    double size = (double)bytes / 1024;
    for (; size >= 1023.5; unit++) size /= 1024;
    return words_of("%.*f %ciB", (size < 9.995) + (size < 99.95), size, *unit);
}

struct words as_number(double number) {
    if (isnan(number)) return words_of("nan");
    bool is_count = number == floor(number) && fabs(number) < 1e12;
    return is_count ? words_of("%.0f", number) : words_of("%.6g", number);
}

struct words as_count(uint64_t count, const char *noun) {
    return words_of("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

struct words as_duration(double seconds) {
    if (seconds < 120) return words_of("%.0f s", fmax(seconds, 0));
    return seconds < 7200 ? words_of("%.0f min", seconds / 60) : words_of("%.1f h", seconds / 3600);
}

struct words as_time(double seconds) {
    struct words words = {"?"};
    time_t whole = fabs(seconds) < 1e12 ? (time_t)seconds : 0;
    struct tm local;
    if (localtime_r(&whole, &local) != NULL)
        strftime(words.text, sizeof words.text, "%F %T", &local);
    return words;
}

struct words as_shape(int ndim, const uint64_t *shape) {
    struct words words;
    char *end = stpcpy(words.text, "[");
    for (int axis = 0; axis < ndim; axis++) {
        end = stpcpy(end, words_of("%s%" PRIu64, axis > 0 ? ", " : "", shape[axis]).text);
    }
    stpcpy(end, "]");
    return words;
}

struct words as_version(const cairn_version_info *version) {
    return words_of("@%" PRIu64 " (iteration %" PRIu64 ")", version->version, version->iteration);
}
