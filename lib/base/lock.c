// SPDX-License-Identifier: MIT
/* The waiting side of locks and condition variables. */
#include "base/clock.h"
#include "base/fork.h"
#include "base/futex.h"
#include "base/lock.h"

/* A few microseconds: about what a sleep and a wake-up cost. */
#define SPINS 128

atomic_uint pb_lock_mark = 2;
pb_thread_local unsigned long pb_lock_waits;

static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

static bool is_held(unsigned int word)
{
	return (word & ~PB_LOCK_SLEEPERS) == pb_lock_mark;
}

void pb_lock_contended(struct pb_lock *lock)
{
	unsigned int with_sleepers = pb_lock_mark | PB_LOCK_SLEEPERS;

	pb_lock_waits++;
	for (int i = 0; i < SPINS; i++) {
		unsigned int word = pb_load(&lock->word);

		if (!is_held(word) &&
		    atomic_compare_exchange_strong(&lock->word, &word, pb_lock_mark))
			return;
		relax();
	}
	while (is_held(atomic_exchange(&lock->word, with_sleepers)))
		pb_futex_wait(&lock->word, with_sleepers, -1, PB_FUTEX_PRIVATE);
}

void pb_lock_wake(struct pb_lock *lock)
{
	pb_futex_wake_one(&lock->word, PB_FUTEX_PRIVATE);
}

bool pb_cond_wait(struct pb_cond *cond, struct pb_lock *lock, int64_t deadline_ns)
{
	int64_t left = deadline_ns - pb_now_ns();
	unsigned int wakes = cond->wakes;

	if (left <= 0)
		return false;
	cond->sleepers++;
	pb_unlock(lock);
	pb_futex_wait(&cond->wakes, wakes, deadline_ns == PB_FOREVER ? -1 : left, PB_FUTEX_PRIVATE);
	pb_lock(lock);
	cond->sleepers--;
	return true;
}

void pb_cond_wake_one(struct pb_cond *cond)
{
	if (!cond->sleepers)
		return;
	cond->wakes++;
	pb_futex_wake_one(&cond->wakes, PB_FUTEX_PRIVATE);
}

void pb_cond_wake_all(struct pb_cond *cond)
{
	if (!cond->sleepers)
		return;
	cond->wakes++;
	pb_futex_wake_all(&cond->wakes, PB_FUTEX_PRIVATE);
}

static void change_mark_in_child(void)
{
	pb_lock_mark += 2;
}

PB_ON_FORK(PB_FORK_GRACE, NULL, NULL, change_mark_in_child);
