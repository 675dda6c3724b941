#include "text.h"

#include <stdlib.h>
#include <wchar.h>

void *must(void *allocated) {
    if (allocated != NULL) return allocated;
    fputs("cairn: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

void builder_begin(struct builder *builder) {
    builder->stream = must(open_memstream(&builder->text, &builder->length));
}

char *builder_end(struct builder *builder) {
    bool whole = !ferror(builder->stream);
    return must(fclose(builder->stream) == 0 && whole ? builder->text : NULL);
}

void builder_add(struct builder *builder, const char *separator, const char *format, ...) {
    if (ftell(builder->stream) > 0) fputs(separator, builder->stream);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(builder->stream, format, arguments);
    va_end(arguments);
}

/* The length of the UTF-8 sequence at `text`, or 0 if it is none. mbrtowc() would follow the
 * locale, and names are UTF-8 in every locale. */
static size_t decode(const char *text, uint32_t *point) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *point = bytes[0];
    if (bytes[0] < 0x80) return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8) return 0;
    size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    *point &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return 0;
        *point = *point << 6 | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = *point >= 0xd800 && *point < 0xe000;
    return *point >= least[length] && *point <= 0x10ffff && !is_surrogate ? length : 0;
}

/* Whether this is a C0 or C1 control, a line separator or a change of text direction. */
static bool is_control(uint32_t point) {
    return point < 0x20 || (point >= 0x7f && point < 0xa0) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

static char *escape(const char *text, bool controls) {
    struct builder out;
    builder_begin(&out);
    while (*text != '\0') {
        uint32_t point = 0;
        size_t length = decode(text, &point);
        if (length == 0 || (controls && is_control(point))) {
            fprintf(out.stream, "\\x%02x", (unsigned char)*text++);
        } else {
            fwrite(text, 1, length, out.stream);
            text += length;
        }
    }
    return builder_end(&out);
}

char *text_as_utf8(const char *text) {
    return escape(text, false);
}

char *text_escaped_v(const char *format, va_list arguments) {
    char *raw = NULL;
    int length = vasprintf(&raw, format, arguments);
    char *escaped = escape(must(length >= 0 ? raw : NULL), true);
    free(raw);
    return escaped;
}

int text_width(const char *text) {
    int width = 0;
    while (*text != '\0') {
        uint32_t point = 0;
        size_t length = decode(text, &point);
        int columns = wcwidth((wchar_t)point);
        width += columns >= 0 ? columns : 1;
        text += length > 0 ? length : 1;
    }
    return width;
}
