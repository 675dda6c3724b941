#include "sites/page_writer.h"

#include "format/page_file.h"
#include "sites/index.h"
#include "sites/pages.h"

/* Every rank holds a page's documents while it is written. This is a table of 10,000 tensors. */
enum { LARGEST_DOCUMENT = 512 << 10 };

static cairn_status write_everywhere(struct tier *tier, uint64_t id,
                                     const struct page_contents *contents, cairn_error *error) {
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < tier_site_count(tier) && status == CAIRN_OK; i++) {
        const struct site *site = tier_site(tier, i);
        if (tier_leads(tier, site))
            status = page_file_write(site->volume, tier_catalog(tier)->store, id, contents, error);
    }
    return group_vote(tier_group(tier), status, error);
}

/* The first of the page's versions that has the layout of the one at `index`. */
static size_t first_with_layout(const struct version *versions, size_t index) {
    size_t first = 0;
    while (versions[first].layout != versions[index].layout) first++;
    return first;
}

struct packing {
    struct tier *tier;
    struct tier *archive; /* NULL once it has failed. */
    struct page_contents contents;
    struct buffer bytes;
};

/* Sets `is_left_out` if the file is too large, or cannot be had. The indexes of versions that were
 * saved on other nodes are only in the archive. */
static cairn_status pack(struct packing *packing, const struct version *version,
                         struct file_id file, bool *is_left_out, cairn_error *error) {
    cairn_status status = index_fetch_file(packing->tier, version, file, &packing->bytes, error);
    if (status == CAIRN_DAMAGED && packing->archive != NULL) {
        status = index_fetch_file(packing->archive, version, file, &packing->bytes, error);
        if (status == CAIRN_IO && !group_is_broken(tier_group(packing->tier))) {
            packing->archive = NULL;
            status = CAIRN_DAMAGED;
        }
    }
    if (status == CAIRN_OK && packing->bytes.size <= LARGEST_DOCUMENT) {
        page_contents_add(&packing->contents, file, &packing->bytes);
    } else {
        *is_left_out = true;
    }
    return status == CAIRN_DAMAGED ? CAIRN_OK : status;
}

static bool is_layout_pinned(const struct catalog *catalog, uint64_t layout) {
    for (size_t i = 0; i < catalog->version_count; i++) {
        const struct version *version = &catalog->versions[i];
        if (version->layout == layout && version_is_pinned(catalog, version)) return true;
    }
    return false;
}

cairn_status page_write_due(struct tier *tier, struct catalog *next, uint64_t id,
                            cairn_error *error) {
    const struct version *versions = catalog_version(next, catalog_last_paged(next) + 1);
    struct packing packing = {tier, .archive = tier_archive(tier)};
    bool is_pinned[PAGE_VERSIONS] = {0};
    cairn_status status = CAIRN_OK;
    for (size_t i = 0; i < PAGE_VERSIONS && status == CAIRN_OK; i++) {
        const struct version *version = &versions[i];
        status = pack(&packing, version, version_table(version), &is_pinned[i], error);
        /* One pinned version keeps a layout's files for all that share it. */
        if (status == CAIRN_OK && first_with_layout(versions, i) == i &&
            !is_layout_pinned(next, version->layout))
            status = pack(&packing, version, version_layout(version, TWIN_A), &is_pinned[i], error);
    }
    page_encode(&packing.contents.records, versions);
    if (status == CAIRN_OK) status = write_everywhere(tier, id, &packing.contents, error);
    if (status == CAIRN_OK) catalog_add_page(next, id, is_pinned);
    buffer_free(&packing.bytes);
    page_contents_free(&packing.contents);
    return status;
}

static cairn_status salvage(struct tier *tier, uint64_t id, struct file_id file,
                            struct page_contents *contents, cairn_error *error) {
    struct buffer bytes = {0};
    cairn_status status = pages_fetch(tier, id, &file, &bytes, error);
    if (status == CAIRN_OK) page_contents_add(contents, file, &bytes);
    buffer_free(&bytes);
    return status == CAIRN_DAMAGED ? CAIRN_OK : status;
}

static cairn_status salvage_documents(struct tier *tier, const struct catalog *catalog,
                                      size_t index, struct page_contents *contents,
                                      cairn_error *error) {
    struct page_source pages = tier_pages(tier);
    uint64_t id = catalog->pages[index].id;
    cairn_status status = page_require(&pages, catalog, index, error);
    const struct version *versions = page_cache_find(pages.cache, id);
    for (size_t i = 0; versions != NULL && i < PAGE_VERSIONS && status == CAIRN_OK; i++) {
        status = salvage(tier, id, version_table(&versions[i]), contents, error);
        if (status == CAIRN_OK && first_with_layout(versions, i) == i)
            status = salvage(tier, id, version_layout(&versions[i], TWIN_A), contents, error);
    }
    return status;
}

cairn_status page_write_again(struct tier *tier, const struct catalog *catalog, size_t index,
                              bool gives_up, cairn_error *error) {
    uint64_t id = catalog->pages[index].id;
    struct page_contents contents = {0};
    cairn_status status = pages_fetch(tier, id, NULL, &contents.records, error);
    if (status == CAIRN_OK) {
        status = salvage_documents(tier, catalog, index, &contents, error);
    } else if (status == CAIRN_DAMAGED && tier_archive(tier) != NULL) {
        status = pages_fetch(tier_archive(tier), id, NULL, &contents.records, error);
    }
    if (status == CAIRN_DAMAGED && gives_up) {
        page_contents_free(&contents);
        handle_warn(tier_handle(tier), "%s; that part of the history is given up", error->message);
        status = CAIRN_OK;
    }
    if (status == CAIRN_OK) status = write_everywhere(tier, id, &contents, error);
    page_contents_free(&contents);
    return status;
}
