/* What only the simulated device can do. */
#ifndef TESTS_DEVICE_SIMULATED_H
#define TESTS_DEVICE_SIMULATED_H

#include "device/runtime.h"

/* Fail the library's Nth call from now, counted from 1. */
void simulated_fail_call(int call);

/* Whether that has happened. Either way, no later call fails. */
bool simulated_has_failed(void);

/* From now on, refuse to pin host memory, or to allocate device memory. */
void simulated_refuse(bool pins, bool allocations);

struct simulated_counts {
    uint64_t bytes_copied[3]; /* By direction. */
    int pins;
    int allocations;
};

/* What the library has asked for since the last such call. */
struct simulated_counts simulated_take_counts(void);

/* accelerator_hold() and accelerator_release(), for all of the library's copies to the host. */
void simulated_hold_copies_to_host(void);
bool simulated_release_copies_to_host(void);

#endif
