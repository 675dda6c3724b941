/* What only the simulated device can do. */
#ifndef TESTS_DEVICE_SIMULATED_H
#define TESTS_DEVICE_SIMULATED_H

#include <stdbool.h>

/* Fail the library's Nth call from now, counted from 1. */
void simulated_fail_call(int call);

/* Whether that has happened. Either way, no later call fails. */
bool simulated_has_failed(void);

#endif
