#include "support/storm.h"

#include <stdlib.h>
#include <string.h>

#include "support/support.h"

#define SAVES 100
#define WARM_UP 20
#define SHARE MIB

/* A sanitizer holds on to freed memory, and an emulator to some of its own for each thread. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || TEST_IS_EMULATED
#define MEMORY_IS_MEASURABLE false
#else
#define MEMORY_IS_MEASURABLE true
#endif

/* The anonymous memory that this process has in use. */
static uint64_t resident_bytes(void) {
    char *status = test_read_file("/proc/self/status", NULL);
    const char *field = strstr(status, "RssAnon:");
    uint64_t bytes = field ? KIB * strtoull(field + strlen("RssAnon:"), NULL, 10) : 0;
    free(status);
    CHECK(bytes > 0);
    return bytes;
}

void storm_of_saves(test_rank *me) {
    const cairn_retention *retention = OPTIONS(cairn_retention, .keep_last = 2, .keep_every = 25);
    uint64_t warm = 0;
    test_open(me, OPTIONS(cairn_options, .retention = retention));
    test_add_rows(me, test_whole("w", CAIRN_U8, SHAPE((uint64_t)me->ranks, SHARE)));
    test_add(me, test_whole("b", CAIRN_F32, SHAPE(100)));
    for (uint64_t iteration = 1; iteration <= SAVES; iteration++) {
        cairn_fence(me->store);
        test_state_fill(&me->state, iteration);
        CHECK_OK(me, cairn_save_async(me->store, iteration, me->state.handle,
                                      OPTIONS(cairn_save_options, .lazy = iteration % 3 == 0),
                                      &me->error));
        CHECK_EQUAL(test_sum(me, iteration), iteration * (uint64_t)me->ranks);
        if (iteration == WARM_UP) warm = resident_bytes();
    }

    /* Snapshots that piled up would have taken five times this allowance, on each rank. */
    if (MEMORY_IS_MEASURABLE)
        CHECK_BETWEEN(resident_bytes(), 0, warm + (SAVES - WARM_UP) * SHARE / 5);
    CHECK_OK(me, cairn_wait(me->store, &me->error));

    for (uint64_t iteration = 25; iteration <= SAVES; iteration += 25) {
        test_text selector = test_format("%d", (int)iteration);
        LOAD(me, selector.text, iteration);
        CHECK_EQUAL(test_version(me, selector.text).parent, iteration - 1);
    }
}
