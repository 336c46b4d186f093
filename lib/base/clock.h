/* SPDX-License-Identifier: MIT */
/* Monotonic time, for the calls that take a time-out. */
#ifndef PB_BASE_CLOCK_H
#define PB_BASE_CLOCK_H

#include <time.h>

#include "base/util.h"

#define NS_PER_SECOND 1000000000

static inline int64_t pb_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* A negative time-out never ends. */
static inline int64_t pb_deadline_ns(int64_t timeout_ns)
{
	int64_t deadline;

	if (timeout_ns < 0 || pb_add_overflows(pb_now_ns(), timeout_ns, &deadline))
		return INT64_MAX;
	return deadline;
}

/* Cut to 68 years, which fits any time_t. */
static inline struct timespec pb_timespec(int64_t ns)
{
	int64_t seconds = ns / NS_PER_SECOND;

	return (struct timespec){ .tv_sec = seconds < INT32_MAX ? (time_t)seconds : INT32_MAX,
				  .tv_nsec = (long)(ns % NS_PER_SECOND) };
}

#endif
