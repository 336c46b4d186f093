/* SPDX-License-Identifier: MIT */
/* How a scratch pool learns the size that it needs. No locks, no memory: only the rule. */
#ifndef PB_ALLOC_FRONT_DEMAND_H
#define PB_ALLOC_FRONT_DEMAND_H

#include "alloc/pages/pool.h"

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

#endif
