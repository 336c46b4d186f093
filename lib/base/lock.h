/* SPDX-License-Identifier: MIT */
/* A lock for short sections, which enters the kernel only if its holder is not running. */
#ifndef PB_BASE_LOCK_H
#define PB_BASE_LOCK_H

#include "base/util.h"

/* Zeroes are a free lock. */
struct pb_lock {
	atomic_bool taken;
};

#define PB_SPIN_ROUNDS 4096

/* One round of waiting for another thread: spins at first, then sleeps. *@rounds starts at 0. */
void pb_back_off(unsigned int *rounds);
void pb_lock_contended(struct pb_lock *lock);

static inline void pb_lock(struct pb_lock *lock)
{
	if (unlikely(atomic_exchange_explicit(&lock->taken, true, memory_order_acquire)))
		pb_lock_contended(lock);
}

static inline void pb_unlock(struct pb_lock *lock)
{
	pb_publish(&lock->taken, false);
}

#endif
