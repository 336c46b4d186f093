// SPDX-License-Identifier: MIT
/* How a scratch pool learns the size that it needs. */
#include "alloc/front/pools.h"

#define LEAST_POOL (4 * PB_PAGE)
#define LEAST_CELL (4 * PB_PAGE)
#define MOST_BLOCKS (1U << 24)
/* A demand that has stood for this many allocations is the peak, even if blocks stay pending. */
#define STEADY_AFTER 256

/* A sliding window of blocks would outgrow any pool. */
static bool is_fragmented(struct pb_pool *pool, size_t wanted)
{
	size_t blocks = pool ? pb_pool_pending(pool, &wanted) : 0;

	return pool && wanted < pb_pool_size(pool) / 2 && blocks < pb_pool_capacity(pool) / 2;
}

void *pb_alloc_and_learn(struct pb_learner *learner, struct pb_pool *pool, struct pb_demand outside,
			 size_t alignment, size_t size, struct pb_demand *grow_to)
{
	struct pb_demand *peak = &learner->peak;
	struct pb_demand now = outside;
	void *ptr;

	if (pool) {
		const struct pb_pool_block *last = pb_pool_last(pool);

		now.bytes += (size_t)(last->end - pool->base);
		now.blocks += pb_pool_index(pool, last);
	}
	if (peak->blocks && (!now.blocks || ++learner->steady_for > STEADY_AFTER)) {
		if (!learner->fragmented)
			*grow_to = *peak;
		*learner = (struct pb_learner){ 0 };
		if (grow_to->blocks)
			return NULL;
	}

	ptr = pool ? pb_pool_alloc(pool, alignment, size) : NULL;
	if (ptr && !peak->blocks)
		return ptr;
	if (!peak->blocks)
		learner->fragmented = is_fragmented(pool, pb_footprint(alignment, size));
	now.bytes += pb_footprint(alignment, size);
	now.blocks++;
	if (now.bytes > peak->bytes || now.blocks > peak->blocks)
		learner->steady_for = 0;
	peak->bytes = pb_max(peak->bytes, now.bytes);
	peak->blocks = pb_max(peak->blocks, now.blocks);
	return ptr;
}

bool pb_shape_pool(struct pb_pool_shape *shape, struct pb_demand peak, const struct pb_pool *old,
		   size_t most)
{
	size_t old_capacity = old ? pb_pool_capacity(old) : 0;
	size_t bytes = pb_min(peak.bytes, PB_MAX_BLOCK);
	size_t size, cell;

	/* A little to spare, since rounds that vary would otherwise grow it again and again. */
	size = pb_max(pb_max(bytes + bytes / 8, pb_pool_size(old)), LEAST_POOL);
	shape->size = pb_min(pb_align_up(size, PB_PAGE), pb_align_down(most, PB_PAGE));
	shape->capacity = pb_min(pb_max(peak.blocks * 2 + 32, old_capacity), MOST_BLOCKS);

	/* Rounding to cells may use up half of what is spare. */
	cell = shape->size > bytes ? (shape->size - bytes) / 2 / peak.blocks : 0;
	shape->cell_shift = cell >= LEAST_CELL ? pb_log2(cell) : 0;

	return shape->size >= LEAST_POOL &&
	       (shape->size > pb_pool_size(old) ||
		(peak.blocks > old_capacity && old_capacity < MOST_BLOCKS));
}
