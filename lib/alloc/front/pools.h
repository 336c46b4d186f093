/* SPDX-License-Identifier: MIT */
/* Who has which scratch pool: threads, keys, or nobody while its last blocks are pending. */
#ifndef PB_ALLOC_FRONT_POOLS_H
#define PB_ALLOC_FRONT_POOLS_H

#include <pinbuf/scratch.h>

#include "alloc/front/demand.h"
#include "alloc/sync/thread.h"
#include "base/ref.h"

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
