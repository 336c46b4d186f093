// SPDX-License-Identifier: MIT
/* Scratch: a block from the pool of a thread or a key, or from the heap where that cannot serve. */
#include <stdlib.h>

#include "alloc/front/pools.h"
#include "alloc/front/front.h"
#include "registry/note.h"

/* A block that the heap served in a pool's place. */
struct outside {
	struct pb_watcher watcher;
	struct pb_scratch *scratch;
	size_t bytes;
};

static void *alloc_inside(struct pb_scratch *scratch, size_t alignment, size_t size)
{
	for (;;) {
		struct pb_demand outside = { scratch->outside_bytes, scratch->outside_blocks };
		struct pb_thread *self = pb_enter();
		struct pb_demand grow_to = { 0 };
		void *ptr;

		pb_lock(&scratch->lock);
		ptr = pb_alloc_and_learn(&scratch->learner, scratch->pool, outside, alignment, size,
					 &grow_to);
		scratch->quick = scratch->learner.peak.blocks ? NULL : scratch->pool;
		pb_unlock(&scratch->lock);
		pb_leave(self);
		if (!grow_to.blocks)
			return ptr;
		pb_scratch_grow(scratch, grow_to);
	}
}

static void outside_freed(struct pb_watcher *watcher)
{
	struct outside *outside = container_of(watcher, struct outside, watcher);

	outside->scratch->outside_bytes -= outside->bytes;
	outside->scratch->outside_blocks--;
	pb_outside_blocks--;
	pb_ref_put(&outside->scratch->ref);
	free(outside);
}

static void *alloc_outside(struct pb_scratch *scratch, size_t alignment, size_t size)
{
	void *ptr = pinbuf_heap_alloc(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE), alignment, size);
	struct outside *outside = ptr && scratch ? malloc(sizeof(*outside)) : NULL;

	if (ptr)
		pb_outside_bytes += size;
	/* Without memory to watch it, the block is as good; the pool only learns less. */
	if (!outside)
		return ptr;
	*outside = (struct outside){ { outside_freed }, scratch, pb_footprint(alignment, size) };
	pb_ref_get(&scratch->ref);
	scratch->outside_bytes += outside->bytes;
	scratch->outside_blocks++;
	pb_outside_blocks++;
	if (pb_block_watch(pb_block_state(ptr), &outside->watcher))
		outside_freed(&outside->watcher);
	return ptr;
}

static pb_noinline void *alloc_slowly(const void *key, size_t alignment, size_t size)
{
	struct pb_scratch *scratch = NULL;
	void *ptr = NULL;

	if (pb_is_plugged(PINBUF_ROLE_SCRATCH) &&
	    pb_plugin_alloc(PINBUF_ROLE_SCRATCH, alignment, size, &ptr))
		return ptr;
	alignment = pb_pick_alignment(alignment, size);
	if (!alignment)
		return NULL;

	if (size <= PB_MAX_BLOCK && alignment <= PB_MAX_BLOCK)
		scratch = pb_scratch_get(key);
	if (scratch)
		ptr = alloc_inside(scratch, alignment, size);
	if (!ptr)
		ptr = alloc_outside(scratch, alignment, size);
	if (scratch)
		pb_ref_put(&scratch->ref);
	return ptr;
}

static pb_inline void *alloc(const void *key, size_t alignment, size_t size)
{
	struct pb_thread *self = pb_self;
	struct pb_scratch *scratch = NULL;
	void *ptr = NULL;
	size_t plain = 0;

	if (pb_try_enter(self) && likely(!pb_is_plugged(PINBUF_ROLE_SCRATCH))) {
		plain = pb_plain_alignment(self, alignment, size);
		scratch = key ? pb_scratch_find(key) : self->scratch;
	}
	if (key && scratch)
		pb_lock(&scratch->lock);
	if (likely(plain && scratch && scratch->quick))
		ptr = pb_pool_alloc(scratch->quick, plain, size);
	if (key && scratch)
		pb_unlock(&scratch->lock);
	pb_leave_quickly(self);
	return likely(ptr) ? ptr : alloc_slowly(key, alignment, size);
}

pb_noinline void *pinbuf_scratch_alloc_keyed(const void *key, size_t alignment, size_t size)
{
	return alloc(key, alignment, size);
}

void *pinbuf_scratch_alloc(size_t alignment, size_t size)
{
	/* The usual alignment as a constant, which folds much of the path away. */
	if (likely(alignment == PB_MIN_ALIGNMENT && size))
		return alloc(NULL, PB_MIN_ALIGNMENT, size);
	return pinbuf_scratch_alloc_keyed(NULL, alignment, size);
}
