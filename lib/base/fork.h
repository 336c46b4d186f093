/* SPDX-License-Identifier: MIT */
/* Handlers around fork(), in an order that agrees with the order of locks. */
#ifndef PB_BASE_FORK_H
#define PB_BASE_FORK_H

#include <pthread.h>

/* Locks are taken from the last of these to the first; afterwards, handlers run first to last. */
enum pb_fork_order {
	PB_FORK_GRACE = 200,
	PB_FORK_BASE,
	PB_FORK_BACKING,
	PB_FORK_REGION,
	PB_FORK_REGISTRY,
	PB_FORK_ALLOC,
	PB_FORK_BUFFER,
	PB_FORK_COPY,
	PB_FORK_FILE,
	PB_FORK_SHARE,
};

/* At file scope, once a file, with a semicolon. Any handler may be NULL. */
#define PB_ON_FORK(order, prepare, parent, child)                            \
	static __attribute__((__constructor__(order))) void watch_fork(void) \
	{                                                                    \
		pthread_atfork(prepare, parent, child);                      \
	}                                                                    \
	_Static_assert((order) >= PB_FORK_GRACE, "not a pb_fork_order")

/* For a file whose only care is that the child finds a struct pb_lock free. */
#define PB_LOCK_OVER_FORK(order, lock)      \
	static void lock_for_fork(void)     \
	{                                   \
		pb_lock(lock);              \
	}                                   \
	static void unlock_after_fork(void) \
	{                                   \
		pb_unlock(lock);            \
	}                                   \
	PB_ON_FORK(order, lock_for_fork, unlock_after_fork, unlock_after_fork)

#endif
