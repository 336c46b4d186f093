// SPDX-License-Identifier: MIT
/* The waiting side of struct pb_lock. */
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/lock.h"

void pb_back_off(unsigned int *rounds)
{
	/* A sleep, as a yield would never let a holder of lower priority run. */
	static const struct timespec nap = { .tv_nsec = 20000 };

	if (*rounds >= PB_SPIN_ROUNDS) {
		int code = errno;

		/* The wrapper is a cancellation point, and the caller may hold other locks. */
		syscall(SYS_nanosleep, &nap, NULL);
		errno = code;
		return;
	}
	++*rounds;
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

void pb_lock_contended(struct pb_lock *lock)
{
	unsigned int rounds = 0;

	do {
		while (pb_load(&lock->taken))
			pb_back_off(&rounds);
	} while (atomic_exchange_explicit(&lock->taken, true, memory_order_acquire));
}
