/* SPDX-License-Identifier: MIT */
/* Who has which scratch pool: threads, keys, or nobody while its last blocks are pending. */
#ifndef PB_ALLOC_FRONT_POOLS_H
#define PB_ALLOC_FRONT_POOLS_H

#include <pinbuf/scratch.h>

#include "alloc/heap/block.h"
#include "base/ref.h"

struct pb_demand {
	size_t bytes, blocks;
};

/* Zeroes while the pool is large enough. */
struct pb_learner {
	struct pb_demand peak; /* since the first block that did not fit */
	size_t steady_for; /* allocations since it last rose */
	bool fragmented; /* the pool is full of holes, so its size is not the trouble */
};

/* The room that a block may take in a pool. */
static inline size_t pb_footprint(size_t alignment, size_t size)
{
	return pb_align_up(size + !size, PB_MIN_ALIGNMENT) + alignment - PB_MIN_ALIGNMENT;
}

/*
 * Allocates from @pool, which may be NULL, if the block fits, and notes the demand. @outside is
 * what is pending in the heap. If instead the time has come to grow, it only sets *@grow_to.
 */
void *pb_alloc_and_learn(struct pb_learner *learner, struct pb_pool *pool, struct pb_demand outside,
			 size_t alignment, size_t size, struct pb_demand *grow_to);

/* Shapes a pool of at most @most bytes for a @peak. False if @old is as good. */
bool pb_shape_pool(struct pb_pool_shape *shape, struct pb_demand peak, const struct pb_pool *old,
		   size_t most);

/* A thread's or a key's. It is used in sections, or under the allocator lock. */
struct pb_scratch {
	struct pb_pool *quick; /* the pool, unless its demand is being watched */
	struct pb_lock lock; /* guards the pool and the learner; a thread's quick path needs none */
	struct pb_pool *pool;
	struct pb_learner learner;

	/* Under the allocator lock. */
	size_t ceiling; /* lowered when the heap cannot give a pool */
	bool ended;
	struct pb_list link;

	struct pb_ref ref; /* its place in a thread or the table, and each outside block */
	atomic_size_t outside_bytes, outside_blocks;
	const void *key;
	struct pb_scratch *next; /* in its bucket */
};

/* Of the blocks that the heap served in a pool's place: all their bytes, and those still live. */
extern _Atomic(uint64_t) pb_outside_bytes, pb_outside_blocks;

/* In a section; NULL if @key has none. */
struct pb_scratch *pb_scratch_find(const void *key);
/* A reference to that of @key, or of this thread for NULL; NULL if there is no memory for it. */
struct pb_scratch *pb_scratch_get(const void *key);
/* Gives it a pool for @peak, if one can be had. Hold no lock. */
void pb_scratch_grow(struct pb_scratch *scratch, struct pb_demand peak);

/* Ends allocation from a thread's pool. Needs the allocator lock. */
void pb_scratch_end_thread(struct pb_thread *thread);
/* The same for every pool, and it forgets all demand. The threads are paused. */
void pb_scratch_end_all(void);

/* Frees those of the ended pools that have no block pending: a few, or all. Hold no lock. */
void pb_pools_collect(bool all);

#endif
