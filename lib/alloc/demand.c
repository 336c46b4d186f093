// SPDX-License-Identifier: MIT
/* How a scratch pool learns the size that it needs. */
#include "alloc/demand.h"

#define LEAST_POOL (4 * PB_PAGE)
#define MOST_BLOCKS (1U << 24)
/* A demand that has stood for this many allocations is the peak, even if blocks stay pending. */
#define STEADY_AFTER 256

/* A sliding window of blocks would outgrow any pool. */
static bool is_fragmented(struct pb_pool *pool, size_t wanted)
{
	size_t blocks = pool ? pb_pool_pending(pool, &wanted) : 0;

	return pool && wanted < pb_pool_size(pool) / 2 && blocks < pool->capacity / 2;
}

void *pb_alloc_and_learn(struct pb_learner *learner, struct pb_pool *pool, struct pb_demand outside,
			 size_t alignment, size_t size, struct pb_demand *grow_to)
{
	struct pb_demand *peak = &learner->peak;
	struct pb_demand now = outside;
	void *ptr;

	if (pool) {
		uint32_t last = pb_pool_last(pool);

		now.bytes += (size_t)(pool->entries[last].end - pool->base);
		now.blocks += last;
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

bool pb_shape_pool(struct pb_demand *shape, const struct pb_pool *old, size_t most)
{
	size_t old_blocks = old ? old->capacity : 0;
	size_t size = pb_min(shape->bytes, PB_MAX_BLOCK);
	bool more_blocks = shape->blocks > old_blocks && old_blocks < MOST_BLOCKS;

	/* A little to spare, since rounds that vary would otherwise grow it again and again. */
	size = pb_max(pb_max(size + size / 8, pb_pool_size(old)), LEAST_POOL);
	shape->bytes = pb_min(pb_align_up(size, PB_PAGE), pb_align_down(most, PB_PAGE));
	shape->blocks = pb_min(pb_max(shape->blocks * 2 + 32, old_blocks), MOST_BLOCKS);
	return shape->bytes >= LEAST_POOL && (shape->bytes > pb_pool_size(old) || more_blocks);
}
