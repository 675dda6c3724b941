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

/* How many bytes the library has copied in that direction since the last such call. */
uint64_t simulated_take_bytes_copied(enum copy_direction direction);

#endif
