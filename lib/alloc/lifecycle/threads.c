// SPDX-License-Identifier: MIT
/* The end of a thread, and fork(), after which neither process may reuse what the other reads. */
#include "alloc/front/pools.h"
#include "alloc/heap/span.h"
#include "base/fork.h"
#include "base/lifeline.h"

static uint64_t time_of_fork; /* odd if it has a lifeline; under the allocator lock */

/* Needs the allocator lock. */
static void drop_thread(struct pb_thread *thread)
{
	struct pinbuf_heap *heap;

	pb_for_each_heap(heap)
		pb_cache_destroy(thread, heap);
	pb_scratch_end_thread(thread);
	pb_thread_forget(thread);
}

static void end_thread(void *thread)
{
	pb_alloc_lock();
	drop_thread(thread);
	pb_alloc_unlock();
	pb_pools_collect(false);
	pb_settle_all();
}

static __attribute__((__constructor__(PB_FORK_ALLOC))) void watch_threads(void)
{
	pb_threads_begin(end_thread);
}

static void before_fork(void)
{
	struct pinbuf_heap *heap;

	/* So that no thread is halfway through making them. */
	pinbuf_default_heap(PINBUF_MEMORY_DEFAULT);
	pb_pause_threads();
	pb_check_heaps();
	pb_for_each_heap(heap)
		if (pb_heap_is_inherited(heap))
			pb_heap_set_aside(heap);
	time_of_fork = pb_fork_clock();
}

static void in_parent(void)
{
	if (time_of_fork & 1)
		pb_lifeline_hand_over();
	pb_resume_threads();
}

static void inherit(struct pinbuf_heap *heap)
{
	struct pb_span *span;

	/* Whatever other threads had begun, nobody will finish. */
	pb_account(heap, -(int64_t)heap->holdings.promised, 0);
	heap->growing = false;
	heap->reserving = 0;
	heap->refusal.count = 0;

	pb_hooks_drop_in_child(heap);
	pb_heap_retire(heap, PB_RETIRE_ALL);
	pb_list_for_each(span, &heap->spans, link) {
		span->visitors = 0;
		span->pinning_hooks = 0;
		if (pb_heap_is_inherited(heap) && span->pages.taken)
			pb_span_hide(span, time_of_fork);
		if (span->region->absent) {
			pb_account(heap, 0, -(int64_t)span->charged);
			span->charged = 0;
		}
	}
}

static void in_child(void)
{
	struct pinbuf_heap *heap;
	struct pb_thread *thread;

	pb_list_for_each_safe(thread, &pb_threads, link)
		if (thread != pb_self)
			drop_thread(thread);
	pb_scratch_end_all();
	pb_for_each_heap(heap)
		inherit(heap);
	pb_resume_threads();
	pb_pools_collect(true);
	pb_settle_all();
}

PB_ON_FORK(PB_FORK_ALLOC, before_fork, in_parent, in_child);
