// SPDX-License-Identifier: MIT
/* The list of threads, their sections, and pausing them. */
#include <errno.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "alloc/sync/thread.h"
#include "base/clock.h"
#include "base/futex.h"

#define NAP_NS 20000
/* Far longer than a store can stay hidden in a core. */
#define STORE_BUFFER_NS 5000000

static struct pb_thread unstarted = { .paused = true };
static struct pb_thread ended = { .paused = true };

pb_thread_local struct pb_thread *pb_self = &unstarted;
struct pb_list pb_threads = PB_LIST_INIT(pb_threads);
atomic_size_t pb_thread_count;

struct pb_lock pb_allocator_lock;
struct pb_cond pb_allocator_cond;
static pthread_key_t exit_key;
static atomic_bool have_key; /* publishes it */
static bool have_barrier = true; /* under the lock */
static size_t bearers[PB_THREAD_NUMBERS]; /* of each number; under the lock */

void pb_threads_begin(void (*destructor)(void *thread))
{
	have_key = !pthread_key_create(&exit_key, destructor);
}

static void start_thread(void)
{
	struct pb_thread *thread = have_key ? calloc(1, sizeof(*thread)) : NULL;

	if (!thread || pthread_setspecific(exit_key, thread)) {
		free(thread);
		return;
	}
	thread->page_size = pb_page_size();

	pb_alloc_lock();
	for (uint8_t number = 1; number < PB_THREAD_NUMBERS; number++)
		if (bearers[number] < bearers[thread->number])
			thread->number = number;
	bearers[thread->number]++;
	pb_thread_count++;
	thread->paused = !have_barrier;
	pb_list_add(&thread->link, &pb_threads);
	pb_self = thread;
	pb_alloc_unlock();
}

void pb_thread_forget(struct pb_thread *thread)
{
	if (thread == pb_self)
		pb_self = &ended;
	bearers[thread->number]--;
	pb_thread_count--;
	pb_list_del(&thread->link);
	free(thread);
}

struct pb_thread *pb_enter(void)
{
	struct pb_thread *self;

	if (unlikely(pb_self == &unstarted))
		start_thread();
	self = pb_self;
	if (pb_try_enter(self))
		return self;
	pb_leave_quickly(self);

	pb_alloc_lock();
	if (self == &unstarted || self == &ended)
		return NULL;
	self->holds_lock = true;
	return self;
}

void pb_leave(struct pb_thread *self)
{
	if (likely(self && !self->holds_lock)) {
		pb_leave_quickly(self);
		return;
	}
	if (self)
		self->holds_lock = false;
	pb_alloc_unlock();
}

static bool membarrier(int command)
{
	return !syscall(SYS_membarrier, command, 0, 0);
}

/* Makes every other thread pass a full fence. It keeps errno, as a free may come here. */
static void fence_others(void)
{
	int64_t end = pb_deadline_ns(STORE_BUFFER_NS);
	int code = errno;

	/* Registering takes milliseconds, so it waits for the first refusal. */
	have_barrier = membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) ||
		       (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
			membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED));
	errno = code;
	/* The kernel or a seccomp filter refuses. Outwait their stores, and use the lock from now. */
	while (!have_barrier && pb_now_ns() < end)
		pb_futex_wait(&code, (uint32_t)code, STORE_BUFFER_NS, PB_FUTEX_PRIVATE);
}

void pb_pause_threads(void)
{
	struct pb_thread *thread;
	bool others = false;

	pb_alloc_lock();
	pb_list_for_each(thread, &pb_threads, link)
		if (thread != pb_self && !atomic_exchange(&thread->paused, true))
			others = true;
	if (others)
		fence_others();
	/* It naps and looks again, as a wake-up would cost every quick path a test and a branch. */
	pb_list_for_each(thread, &pb_threads, link)
		while (pb_acquire(&thread->busy))
			pb_futex_wait(&thread->busy, true, NAP_NS, PB_FUTEX_PRIVATE);
}

void pb_resume_threads(void)
{
	struct pb_thread *thread;

	pb_list_for_each(thread, &pb_threads, link)
		pb_publish(&thread->paused, !have_barrier);
	pb_alloc_unlock();
}
