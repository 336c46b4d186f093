/* SPDX-License-Identifier: MIT */
/* Each thread's own state, which it uses with no atomic step and others can still reach. */
#ifndef PB_ALLOC_THREAD_H
#define PB_ALLOC_THREAD_H

#include "alloc/heap.h"

/*
 * A thread works on its caches inside a section. Entering one is a store and a load, with no
 * fence: a thread that wants them all to stand still pays for that with membarrier(). While they
 * are paused, and on kernels without that call, a section holds the allocator lock instead.
 * Sections do not nest, and never ask for a region or call a user's function.
 */
struct pb_thread {
	atomic_bool busy; /* clearing it publishes the section's work */
	atomic_bool paused; /* clearing it publishes what the pauser did */
	bool holds_lock;
	unsigned int arena;
	struct pb_scratch *scratch;
	struct pb_cache *caches[PB_NO_CACHE + 1];
	struct pb_list link;
};

/* Before its first use and after its end, a thread has a stand-in that is always paused. */
extern pb_thread_local struct pb_thread *pb_self;

static inline void pb_leave_quickly(struct pb_thread *self)
{
	pb_publish(&self->busy, false);
}

/* Whatever this returns, pb_leave_quickly() must follow. */
static inline bool pb_try_enter(struct pb_thread *self)
{
	pb_store(&self->busy, true);
	atomic_signal_fence(memory_order_seq_cst);
	return likely(!pb_acquire(&self->paused));
}

/* Always enters. Returns NULL for a thread that can have no state of its own. */
struct pb_thread *pb_enter(void);
void pb_leave(struct pb_thread *self);

/* The allocator lock: over the lists of threads, heaps, spans, hooks and pools. */
void pb_alloc_lock(void);
void pb_alloc_unlock(void);

/* Takes the allocator lock, and waits until no thread is in a section. */
void pb_pause_threads(void);
void pb_resume_threads(void);

extern struct pb_list pb_threads;

/* In a forked child, while paused: ends the state of the threads that it lacks. */
void pb_forget_other_threads(void);

#endif
