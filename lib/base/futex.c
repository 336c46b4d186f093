// SPDX-License-Identifier: MIT
/* Sleeping on a 32-bit word. */
#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/futex.h"

static void futex(void *word, int operation, uint32_t value, const long *timeout)
{
	int code = errno;

	syscall(SYS_futex, word, operation, value, timeout);
	errno = code;
}

void pb_futex_wait(void *word, uint32_t expected, int64_t timeout_ns, enum pb_futex_scope scope)
{
	struct timespec span = pb_timespec(timeout_ns);
	/* The system call takes longs, whatever the size of time_t. */
	long timeout[2] = { (long)span.tv_sec, span.tv_nsec };

	futex(word, FUTEX_WAIT | (int)scope, expected, timeout_ns < 0 ? NULL : timeout);
}

void pb_futex_wake_one(void *word, enum pb_futex_scope scope)
{
	futex(word, FUTEX_WAKE | (int)scope, 1, NULL);
}

void pb_futex_wake_all(void *word, enum pb_futex_scope scope)
{
	futex(word, FUTEX_WAKE | (int)scope, INT_MAX, NULL);
}
