/* SPDX-License-Identifier: MIT */
/* Each thread's own state, which it uses with no atomic step and others can still reach. */
#ifndef PB_ALLOC_SYNC_THREAD_H
#define PB_ALLOC_SYNC_THREAD_H

#include "base/list.h"
#include "base/lock.h"

#define PB_CACHE_SLOTS 1024
#define PB_THREAD_NUMBERS 64

/*
 * A thread works on its state inside a section. Entering one is a store and a load, with no fence:
 * a thread that wants them all to stand still pays for that with membarrier(). While they are
 * paused, and on kernels without that call, a section holds the allocator lock instead.
 * Sections do not nest, and never ask for a region or call a user's function.
 *
 * The locks of the layers above are taken only in a section or under the allocator lock, so a
 * pause finds them all free.
 */
struct pb_thread {
	atomic_uint busy; /* clearing it publishes the section's work */
	atomic_bool paused; /* clearing it publishes what the pauser did */
	bool holds_lock;
	uint8_t number; /* picks its zone and arena; shared only if there are too few */
	size_t page_size; /* the system's, to spare the quick paths a call */
	struct pb_scratch *scratch;
	struct pb_cache *caches[PB_CACHE_SLOTS];
	struct pb_list link;
};

/* Before its first use and after its end, a thread has a stand-in that is always paused. */
extern pb_thread_local struct pb_thread *pb_self;

/* Under the allocator lock. */
extern struct pb_list pb_threads;
extern atomic_size_t pb_thread_count;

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
extern struct pb_lock pb_allocator_lock;
extern struct pb_cond pb_allocator_cond;
#define pb_alloc_lock() pb_lock(&pb_allocator_lock)
#define pb_alloc_unlock() pb_unlock(&pb_allocator_lock)
#define pb_alloc_wait(deadline) pb_cond_wait(&pb_allocator_cond, &pb_allocator_lock, deadline)
#define pb_alloc_wake() pb_cond_wake_all(&pb_allocator_cond)

/* Takes the allocator lock, and waits until no thread is in a section. */
void pb_pause_threads(void);
void pb_resume_threads(void);

/* Outwaits the sections that are open now, and so any that could reach what is to be unmapped. */
static inline void pb_await_sections(void)
{
	pb_pause_threads();
	pb_resume_threads();
}

/* Lets threads have state from now on. The C library passes it to @destructor as each ends. */
void pb_threads_begin(void (*destructor)(void *thread));
/* Frees a thread's state, which holds nothing by now. Needs the allocator lock. */
void pb_thread_forget(struct pb_thread *thread);

#endif
