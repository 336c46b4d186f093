// SPDX-License-Identifier: MIT
/* The list of threads: their start, their end, and pausing them. */
#include <linux/membarrier.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "alloc/cache.h"
#include "alloc/check.h"
#include "alloc/scratch.h"
#include "alloc/span.h"
#include "alloc/thread.h"

static struct pb_thread unstarted = { .paused = true };
static struct pb_thread ended = { .paused = true };

pb_thread_local struct pb_thread *pb_self = &unstarted;
struct pb_list pb_threads = PB_LIST_INIT(pb_threads);

static struct pb_lock lock;
static unsigned int arena_users[PB_ARENAS];
static size_t arenas = PB_ARENAS;
static pthread_key_t exit_key;
static bool have_key, have_barrier;

void pb_alloc_lock(void)
{
	pb_lock(&lock);
}

void pb_alloc_unlock(void)
{
	pb_unlock(&lock);
}

static long membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0);
}

static void drop_thread(struct pb_thread *thread)
{
	for (unsigned int id = 0; id < pb_heap_count; id++)
		pb_cache_destroy(thread, id);
	pb_scratch_end(thread);
	arena_users[thread->arena]--;
	pb_list_del(&thread->link);
	free(thread);
}

static void end_thread(void *thread)
{
	pb_self = &ended;
	pb_alloc_lock();
	drop_thread(thread);
	pb_alloc_unlock();
	pb_pools_sweep();
	pb_settle_all();
}

static void start_once(void)
{
	long commands = membarrier(MEMBARRIER_CMD_QUERY);
	long cores = sysconf(_SC_NPROCESSORS_ONLN);

	have_barrier = commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED);
	have_key = !pthread_key_create(&exit_key, end_thread);
	/* Each arena holds slabs that are partly empty, so more than cores would only cost. */
	if (cores > 0 && cores < PB_ARENAS)
		arenas = (size_t)cores;
}

static void start_thread(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct pb_thread *thread;

	pthread_once(&once, start_once);
	thread = have_key ? calloc(1, sizeof(*thread)) : NULL;
	if (!thread || pthread_setspecific(exit_key, thread)) {
		free(thread);
		return;
	}

	pb_alloc_lock();
	thread->paused = !have_barrier;
	for (unsigned int i = 1; i < arenas; i++)
		if (arena_users[i] < arena_users[thread->arena])
			thread->arena = i;
	arena_users[thread->arena]++;
	pb_list_add(&thread->link, &pb_threads);
	pb_self = thread;
	pb_alloc_unlock();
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

/* Makes every other thread pass a full fence. */
static void fence_others(void)
{
	unsigned int rounds = 0;

	/* Registering takes milliseconds, so it waits for the first refusal. */
	if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) ||
	    (!membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
	     !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)))
		return;

	/* A seccomp filter has come since. Outwait any store buffer, and use the lock from now. */
	have_barrier = false;
	for (int i = 0; i < PB_SPIN_ROUNDS + 100; i++)
		pb_back_off(&rounds);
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
	pb_list_for_each(thread, &pb_threads, link)
		for (unsigned int rounds = 0; pb_acquire(&thread->busy);)
			pb_back_off(&rounds);
}

void pb_resume_threads(void)
{
	struct pb_thread *thread;

#ifdef PINBUF_CHECK_HEAP
	if (pb_broken_invariant())
		__builtin_trap();
#endif
	pb_list_for_each(thread, &pb_threads, link)
		pb_publish(&thread->paused, !have_barrier);
	pb_alloc_unlock();
}

void pb_forget_other_threads(void)
{
	struct pb_thread *thread;

	pb_list_for_each_safe(thread, &pb_threads, link)
		if (thread != pb_self)
			drop_thread(thread);
}
