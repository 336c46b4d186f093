/* SPDX-License-Identifier: MIT */
/* A one-word mutex for a single buffer. It holds a process ID, so a forked child finds it free. */
#ifndef PB_FILE_CLAIM_H
#define PB_FILE_CLAIM_H

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "base/util.h"

struct pb_claim {
	_Atomic(pid_t) holder;
};

static inline void pb_claim(struct pb_claim *claim)
{
	pid_t self = getpid();

	while (atomic_exchange_explicit(&claim->holder, self, memory_order_acquire) == self)
		syscall(SYS_futex, &claim->holder, FUTEX_WAIT_PRIVATE, self, NULL);
}

/* Keeps errno. */
static inline void pb_unclaim(struct pb_claim *claim)
{
	int saved = errno;

	pb_publish(&claim->holder, 0);
	syscall(SYS_futex, &claim->holder, FUTEX_WAKE_PRIVATE, 1);
	errno = saved;
}

#endif
