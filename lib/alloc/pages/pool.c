// SPDX-License-Identifier: MIT
/* Making, searching and freeing pools. */
#include <sys/mman.h>

#include "alloc/pages/pool.h"

#define top_of(pool) pb_pool_index(pool, pb_acquire(&(pool)->top))

struct pb_pool *pb_pool_make(char *base, const struct pb_pool_shape *shape)
{
	size_t length = shape->size / PB_PAGE;
	size_t bytes = sizeof(struct pb_pool) +
		       (shape->capacity + 1) * sizeof(struct pb_pool_block) +
		       length * sizeof(uint32_t);
	struct pb_pool *pool = pb_map_metadata(bytes);

	if (!pool)
		return NULL;
	pool->base = base;
	pool->end = base + shape->size;
	pb_store(&pool->top, pool->blocks);
	pool->limit = &pool->blocks[shape->capacity];
	pool->firsts = (_Atomic(uint32_t) *)(pool->limit + 1);
	pool->packed_below = shape->cell_shift ? PB_PAGE : SIZE_MAX;
	pool->cell_shift = shape->cell_shift;
	pool->cell_stride = ((size_t)1 << shape->cell_shift) + PB_CACHE_LINE;
	pool->tract = pb_entry_record(pb_entry_at(base));
	pool->overhead = bytes;
	pb_store(&pool->blocks[0].state.word, PB_NOTED);
	pool->blocks[0].end = base;
	return pool;
}

void pb_pool_open(struct pb_pool *pool)
{
	pb_debug_free(pool->base, pb_pool_size(pool));
	pb_set_entries(pool->base, pb_pool_size(pool) / PB_PAGE,
		       pb_entry(pool, PB_USE_POOL, NULL, PB_NO_CACHE));
}

void pb_pool_close(struct pb_pool *pool)
{
	/* First, or a second free of the pool's first block would find this one live. */
	pb_store(&pool->tract->state.word, 0);
	pb_set_entries(pool->base, pb_pool_size(pool) / PB_PAGE, 0);
	pb_tract_mark(pool->tract, PB_NO_CACHE);
	pb_debug_alloc(pool->base, pb_pool_size(pool));
}

static void reclaim(struct pb_deferred *deferred)
{
	struct pb_pool *pool = container_of(deferred, struct pb_pool, deferred);

	munmap(pool, pool->overhead);
}

void pb_pool_free(struct pb_pool *pool)
{
	pb_grace_defer(&pool->deferred, reclaim);
}

size_t pb_pool_pending(struct pb_pool *pool, size_t *bytes)
{
	size_t blocks = 0;

	for (uint32_t i = top_of(pool); i; i--) {
		uint64_t word = pb_load(&pool->blocks[i].state.word);

		if (word) {
			blocks++;
			*bytes += pb_max(pb_word_size(word), pb_word_alignment(word));
		}
	}
	return blocks;
}

static void describe(struct pb_pool_block *own, struct pb_block *block)
{
	block->state = &own->state;
	block->base = pb_load(&own->start);
	block->kind = PINBUF_KIND_SCRATCH;
}

bool pb_pool_find(struct pb_pool *pool, const char *ptr, struct pb_block *block)
{
	uint32_t low = 0, high = top_of(pool);

	/* Blocks above a live one may change meanwhile, but they all start after it. */
	while (low < high) {
		uint32_t middle = high - (high - low) / 2;

		if (pb_load(&pool->blocks[middle].start) <= ptr)
			low = middle;
		else
			high = middle - 1;
	}
	describe(&pool->blocks[low], block);
	return low;
}

int pb_pool_walk(struct pb_pool *pool, struct pb_block *block, pb_block_fn visit, void *context)
{
	int result = 0;

	for (uint32_t i = 1; !result && i <= top_of(pool); i++) {
		describe(&pool->blocks[i], block);
		result = visit(block, context);
	}
	return result;
}
