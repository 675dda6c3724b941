/* One text, as a selector, a tag and the name of a file in a directory. */
#include <stdlib.h>

#include "fuzz/fuzz.h"
#include "fuzz/history.h"
#include "history/selector.h"

/* Whatever may be a tag must select as one, or its version could not be reached by it. */
static void try_tag(const char *text) {
    struct selector selector;
    cairn_error error;
    bool selects_tag =
        selector_parse(text, &selector, &error) == CAIRN_OK && selector.kind == SELECT_TAG;
    REQUIRE(fuzz_accepted(check_tag(text, &error), CAIRN_INVALID, &error) == selects_tag);
}

static const char *folder_of(struct file_id file) {
    if (file.kind == FILE_PAGE) return PAGE_FOLDER;
    return file.kind == FILE_CATALOG ? CATALOG_FOLDER : "";
}

bool fuzz_one(const uint8_t *data, size_t size) {
    static struct catalog catalog;
    if (catalog.run == 0) sample_history(&catalog);
    char *text = fuzz_text(data, size);
    struct file_id file;
    bool is_file = file_parse(text, &file);
    REQUIRE(!is_file || !strchr(text + strlen(folder_of(file)), '/'));
    try_tag(text);
    bool accepted = try_selector(text, &catalog, NULL) || is_file;
    free(text);
    return accepted;
}

void fuzz_seeds(fuzz_offer *offer) {
    static const char *const selectors[] = {
        "latest", "clean", "300", "@3", "18446744073709551615", "min:loss", "max:loss", "release"};
    for (size_t i = 0; i < sizeof selectors / sizeof *selectors; i++)
        offer(selectors[i], strlen(selectors[i]));
    for (uint32_t kind = FILE_SEGMENT; kind <= FILE_CATALOG; kind++) {
        struct file_name name = file_name((struct file_id){.id = 0x1234, .slot = 1, .kind = kind});
        offer(name.text, strlen(name.text));
    }
}
