/* All that a test includes: cmocka, the public header and the helpers in this folder. */
#ifndef TESTS_SUPPORT_SUPPORT_H
#define TESTS_SUPPORT_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cairn.h>
#include <cmocka.h>

#include "support/check.h"
#include "support/queries.h"
#include "support/random.h"
#include "support/rank.h"
#include "support/scratch.h"
#include "support/shards.h"
#include "support/threads.h"

#endif
