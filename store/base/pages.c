#include "base/pages.h"

#include <string.h>
#include <sys/mman.h>

uint8_t *pages_map(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return NULL;
    /* A data loader's fork would otherwise have every page copied at its next use. */
    (void)madvise(pages, size, MADV_DONTFORK);
    (void)madvise(pages, size, MADV_HUGEPAGE);
    return pages;
}

void pages_unmap(uint8_t *pages, size_t size) {
    if (pages != NULL) (void)munmap(pages, size);
}

uint8_t *page_pool_take(struct page_pool *pool) {
    uint8_t *buffer = pool->spare;
    if (buffer == NULL) return pages_map(pool->size);
    memcpy(&pool->spare, buffer, sizeof pool->spare);
    return buffer;
}

void page_pool_give(struct page_pool *pool, uint8_t *buffer) {
    if (buffer == NULL) return;
    memcpy(buffer, &pool->spare, sizeof pool->spare);
    pool->spare = buffer;
}

void page_pool_empty(struct page_pool *pool) {
    while (pool->spare != NULL) pages_unmap(page_pool_take(pool), pool->size);
}
