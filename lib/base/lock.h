/* SPDX-License-Identifier: MIT */
/*
 * The library's one lock, and its one way to wait for what a lock guards. Both start as zeroes and
 * need no clean-up. Every call keeps errno, and none is a cancellation point.
 */
#ifndef PB_BASE_LOCK_H
#define PB_BASE_LOCK_H

#include "base/util.h"

/*
 * It spins briefly, then sleeps. A forked child finds it free even if another thread held it;
 * where that thread's work must also be whole, hold the lock over the fork (fork.h).
 */
struct pb_lock {
	atomic_uint word; /* 0, or the holder's pb_lock_mark and perhaps PB_LOCK_SLEEPERS */
};

#define PB_LOCK_SLEEPERS 1U

/* Even and not 0. It differs from that of every process that this one was forked from. */
extern pb_hidden atomic_uint pb_lock_mark;

/* How often this thread has found a lock taken. */
extern pb_thread_local unsigned long pb_lock_waits;

void pb_lock_contended(struct pb_lock *lock);
void pb_lock_wake(struct pb_lock *lock);

static inline void pb_lock(struct pb_lock *lock)
{
	if (unlikely(!atomic_compare_exchange_strong_explicit(
		    &lock->word, &(unsigned int){ 0 }, pb_load(&pb_lock_mark), memory_order_acquire,
		    memory_order_relaxed)))
		pb_lock_contended(lock);
}

static inline void pb_unlock(struct pb_lock *lock)
{
	if (unlikely(atomic_exchange_explicit(&lock->word, 0, memory_order_release) &
		     PB_LOCK_SLEEPERS))
		pb_lock_wake(lock);
}

/* A condition variable. A forked child may use it as it is. */
struct pb_cond {
	atomic_uint wakes;
	atomic_uint sleepers;
};

#define PB_FOREVER INT64_MAX

/*
 * Drops @lock, sleeps, and takes it again. It may return early, so call it in a loop. False once
 * @deadline_ns, from pb_deadline_ns() or PB_FOREVER, has passed.
 */
bool pb_cond_wait(struct pb_cond *cond, struct pb_lock *lock, int64_t deadline_ns);

/* After a change under the lock, which may still be held. With no sleeper, each is one load. */
void pb_cond_wake_one(struct pb_cond *cond);
void pb_cond_wake_all(struct pb_cond *cond);

#endif
