/* Agreeing on the step at which a job saves and stops.
 *
 * Every rank asks equally often, so a count of the calls names the same step on all of them. Most
 * calls only count. At a count that all ranks know in advance they exchange a report, which says
 * whether a rank was told to stop and when it wants the next exchange. So no thread is needed. The
 * channel is not the store's, which a save in the background may be using. */
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/host.h"
#include "call.h"

/* Exchanges are spaced by about this many seconds, so that their cost does not depend on the rate
 * of steps. The limit on calls bounds the delay when fast steps are followed by slow ones. */
static const double exchange_interval = 0.25;
enum { MOST_CALLS_PER_EXCHANGE = 32 };

static const double default_timeout = 1800;

struct report {
    uint8_t stop;
    uint8_t calls_to_next;
};

struct watched_signal {
    bool installed;
    unsigned arrivals_before;
    struct sigaction earlier;
};

struct cairn_preemption {
    cairn_group group;
    double deadline;
    double timeout;
    atomic_bool requested;
    bool due;
    cairn_status failure; /* Of an exchange, after which the channel cannot be used. */
    unsigned calls_per_exchange;
    unsigned calls_left;
    double last_exchange;
    struct report *reports;
    struct watched_signal signals[NSIG];
};

/* ---- Signals --------------------------------------------------------------------------------- */

static atomic_uint arrivals[NSIG];

static void count_arrival(int number) {
    arrivals[number]++;
}

static cairn_status watch_signal(cairn_preemption *preemption, int number, cairn_error *error) {
    if (number <= 0 || number >= NSIG) return fail(error, CAIRN_INVALID, "%d is no signal", number);
    struct watched_signal *watched = &preemption->signals[number];
    if (watched->installed) return CAIRN_OK;
    const struct sigaction action = {.sa_handler = count_arrival, .sa_flags = SA_RESTART};
    watched->arrivals_before = arrivals[number];
    watched->installed = sigaction(number, &action, &watched->earlier) == 0;
    if (watched->installed) return CAIRN_OK;
    return fail(error, CAIRN_INVALID, "signal %d cannot be caught", number);
}

static bool told_to_stop(const cairn_preemption *preemption) {
    for (int number = 1; number < NSIG; number++) {
        const struct watched_signal *watched = &preemption->signals[number];
        if (watched->installed && arrivals[number] != watched->arrivals_before) return true;
    }
    return preemption->requested ||
           (preemption->deadline > 0 && seconds_since_1970() >= preemption->deadline);
}

/* ---- Asking ---------------------------------------------------------------------------------- */

/* As many calls as fit in the interval at the recent rate, but at most twice as many as before. */
static uint8_t calls_to_next_exchange(const cairn_preemption *preemption) {
    double calls = preemption->calls_per_exchange;
    double elapsed = seconds_monotonic() - preemption->last_exchange;
    double fitting = calls * fmin(exchange_interval / elapsed, 2);
    return (uint8_t)fmax(fmin(fitting, MOST_CALLS_PER_EXCHANGE), 1);
}

static cairn_status exchange_reports(cairn_preemption *preemption) {
    const cairn_group *group = &preemption->group;
    struct report mine = {told_to_stop(preemption), calls_to_next_exchange(preemption)};
    if (group->ranks == 1) {
        preemption->due = mine.stop;
        preemption->calls_left = 1;
        return CAIRN_OK;
    }
    cairn_status status = group->all_gather(group->context, &mine, preemption->reports, sizeof mine,
                                            preemption->timeout);
    if (status != CAIRN_OK) return status;
    unsigned calls = MOST_CALLS_PER_EXCHANGE;
    for (int rank = 0; rank < group->ranks; rank++) {
        const struct report *report = &preemption->reports[rank];
        preemption->due |= report->stop != 0;
        if (report->calls_to_next < calls) calls = report->calls_to_next;
    }
    preemption->calls_left = preemption->calls_per_exchange = calls;
    preemption->last_exchange = seconds_monotonic();
    return CAIRN_OK;
}

cairn_status cairn_preemption_due(cairn_preemption *preemption, bool *due, cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_status status = require(preemption, "preemption", error);
    if (status == CAIRN_OK) status = require(due, "due", error);
    if (status != CAIRN_OK) return status;
    if (!preemption->due && preemption->failure == CAIRN_OK && --preemption->calls_left == 0) {
        preemption->failure = exchange_reports(preemption);
    }
    *due = preemption->due;
    if (preemption->failure == CAIRN_OK) return CAIRN_OK;
    return fail(error, preemption->failure,
                "cannot agree on preemption: a rank has ended, or does not ask at every step");
}

void cairn_preemption_request(cairn_preemption *preemption) {
    if (preemption != NULL) preemption->requested = true;
}

/* ---- Opening and closing --------------------------------------------------------------------- */

static cairn_status set_up(cairn_preemption *preemption, const cairn_preemption_options *given,
                           cairn_error *error) {
    cairn_preemption_options options;
    cairn_status status = TAKE(cairn_preemption_options, &options, given, error);
    if (status != CAIRN_OK) return status;
    const cairn_group *group = &preemption->group;
    if (group->ranks < 1 || (group->ranks > 1 && group->all_gather == NULL)) {
        return fail(error, CAIRN_INVALID, "the group needs `ranks` and `all_gather`");
    }
    /* Catches a number of seconds from now, which would stop the job at its first step. */
    const double year_2001 = 1e9;
    if (options.deadline != 0 && !(options.deadline >= year_2001)) {
        return fail(error, CAIRN_INVALID, "the deadline is a time in seconds since 1970, not %g",
                    options.deadline);
    }
    preemption->deadline = options.deadline;
    preemption->timeout = options.timeout > 0 ? options.timeout : default_timeout;
    preemption->calls_left = preemption->calls_per_exchange = 1;
    preemption->last_exchange = seconds_monotonic();
    preemption->reports = calloc((size_t)group->ranks, sizeof *preemption->reports);
    if (preemption->reports == NULL) return fail_memory(error);
    if (options.signal_count > 0) status = require(options.signals, "signals", error);
    for (size_t i = 0; i < options.signal_count && status == CAIRN_OK; i++) {
        status = watch_signal(preemption, options.signals[i], error);
    }
    return status;
}

cairn_status cairn_preemption_open(const cairn_group *group,
                                   const cairn_preemption_options *options,
                                   cairn_preemption **preemption, cairn_error *error) {
    error = CALL_ERROR(error);
    cairn_group own = {.ranks = 1};
    if (preemption != NULL) *preemption = NULL;
    cairn_status status = group != NULL ? TAKE(cairn_group, &own, group, error) : CAIRN_OK;
    if (status != CAIRN_OK) return status;
    cairn_preemption *fresh = calloc(1, sizeof *fresh);
    if (fresh == NULL) {
        if (own.release != NULL) own.release(own.context);
        return fail_memory(error);
    }
    fresh->group = own;
    status = require(preemption, "preemption", error);
    if (status == CAIRN_OK) status = set_up(fresh, options, error);
    if (status == CAIRN_OK) {
        *preemption = fresh;
    } else {
        cairn_preemption_close(fresh);
    }
    return status;
}

void cairn_preemption_close(cairn_preemption *preemption) {
    if (preemption == NULL) return;
    for (int number = 1; number < NSIG; number++) {
        const struct watched_signal *watched = &preemption->signals[number];
        if (watched->installed) sigaction(number, &watched->earlier, NULL);
    }
    if (preemption->group.release != NULL) preemption->group.release(preemption->group.context);
    free(preemption->reports);
    free(preemption);
}
