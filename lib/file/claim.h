/* SPDX-License-Identifier: MIT */
/* A one-word mutex for a single buffer. It holds a process ID, so a forked child finds it free. */
#ifndef PB_FILE_CLAIM_H
#define PB_FILE_CLAIM_H

#include "base/futex.h"
#include "base/util.h"

struct pb_claim {
	_Atomic(pid_t) holder;
};

static inline void pb_claim(struct pb_claim *claim)
{
	pid_t self = getpid();

	while (atomic_exchange_explicit(&claim->holder, self, memory_order_acquire) == self)
		pb_futex_wait(&claim->holder, (uint32_t)self, -1, PB_FUTEX_PRIVATE);
}

/* Keeps errno. */
static inline void pb_unclaim(struct pb_claim *claim)
{
	pb_publish(&claim->holder, 0);
	pb_futex_wake_all(&claim->holder, PB_FUTEX_PRIVATE);
}

#endif
