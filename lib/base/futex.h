/* SPDX-License-Identifier: MIT */
/* Sleeping on a 32-bit word. Each call keeps errno, and none is a cancellation point. */
#ifndef PB_BASE_FUTEX_H
#define PB_BASE_FUTEX_H

#include <linux/futex.h>
#include <stdint.h>

enum pb_futex_scope {
	PB_FUTEX_SHARED = 0, /* between processes */
	PB_FUTEX_PRIVATE = FUTEX_PRIVATE_FLAG,
};

/* Sleeps if *@word is @expected, and may return early. A negative time-out never ends. */
void pb_futex_wait(void *word, uint32_t expected, int64_t timeout_ns, enum pb_futex_scope scope);
void pb_futex_wake_one(void *word, enum pb_futex_scope scope);
void pb_futex_wake_all(void *word, enum pb_futex_scope scope);

#endif
