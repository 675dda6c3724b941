/* The file of a page of history (see history/page.h). Its records are in the seal, so that reading
 * them reads nothing else. Its documents, which are tables and layouts, are read one at a time. */
#ifndef CAIRN_FORMAT_PAGE_FILE_H
#define CAIRN_FORMAT_PAGE_FILE_H

#include "format/seal.h"

/* What a page's file is to hold. Zero is empty. */
struct page_contents {
    struct buffer records; /* From page_encode(), or empty if they are lost. */
    struct buffer documents;
    size_t document_count;
};

/* Add a copy of a document that the contents lack. A layout is named by its twin a. */
void page_contents_add(struct page_contents *contents, struct file_id file,
                       const struct buffer *bytes);
void page_contents_free(struct page_contents *contents);

/* Write the file and sync its folder, replacing any of that name. */
cairn_status page_file_write(struct volume *volume, struct hash store, uint64_t id,
                             const struct page_contents *contents, cairn_error *error);

/* Replace `bytes` with one of the page's documents or, if that is NULL, with its records.
 * CAIRN_NOT_FOUND if there is no such file, or it lacks what is asked for. */
cairn_status page_file_read(const struct volume *volume, uint64_t id,
                            const struct file_id *document, struct buffer *bytes,
                            cairn_error *error);

#endif
