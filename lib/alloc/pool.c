// SPDX-License-Identifier: MIT
/* Making, searching and freeing scratch pools. */
#include <stdlib.h>

#include <pinbuf/malloc.h>

#include "alloc/pool.h"

static size_t struct_bytes(size_t blocks)
{
	return sizeof(struct pb_pool) + (blocks + 1) * sizeof(struct pb_pool_entry);
}

size_t pb_pool_overhead(const struct pb_pool *pool)
{
	return struct_bytes(pb_pool_capacity(pool));
}

static void mark_pages(const struct pb_pool *pool, struct pb_carving *carving)
{
	for (char *at = pool->base; at < pool->end; at += PB_PAGE) {
		struct pb_page *page = pb_page_at(at);

		pb_store(&page->first_block, 1);
		pb_publish(&page->carving, carving);
		pb_store(&page->use, carving ? PB_USE_POOL : PB_USE_PLAIN);
	}
}

struct pb_pool *pb_pool_create(const struct pb_pool_shape *shape)
{
	struct pb_pool *pool = calloc(1, struct_bytes(shape->capacity));
	size_t size = shape->size;

	if (!pool)
		return NULL;
	pool->base = pb_block_try_pages(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE), size);
	if (!pool->base) {
		free(pool);
		return NULL;
	}
	pool->carving.is_pool = true;
	pool->end = pool->base + size;
	pb_store(&pool->top, pool->entries);
	pool->limit = &pool->entries[shape->capacity];
	pool->packed_below = shape->cell_shift ? PB_PAGE : SIZE_MAX;
	pool->cell_shift = shape->cell_shift;
	pool->cell_stride = ((size_t)1 << shape->cell_shift) + PB_CACHE_LINE;
	pb_store(&pool->entries[0].state.word, PB_NOTED);
	pool->entries[0].end = pool->base;

	pb_debug_free(pool->base, size);
	mark_pages(pool, &pool->carving);
	return pool;
}

static void reclaim(struct pb_deferred *deferred)
{
	free(container_of(deferred, struct pb_pool, deferred));
}

void pb_pool_destroy(struct pb_pool *pool)
{
	mark_pages(pool, NULL);
	pb_debug_alloc(pool->base, pb_pool_size(pool));
	pinbuf_free(pool->base);
	pb_grace_defer(&pool->deferred, reclaim);
}

size_t pb_pool_pending(struct pb_pool *pool, size_t *bytes)
{
	size_t blocks = 0;

	for (uint32_t i = pb_pool_top(pool); i; i--) {
		uint64_t word = pb_load(&pool->entries[i].state.word);

		if (word) {
			blocks++;
			*bytes += pb_max(pb_word_size(word), pb_word_alignment(word));
		}
	}
	return blocks;
}

static void describe(struct pb_pool_entry *entry, struct pb_block *block)
{
	block->state = &entry->state;
	block->base = pb_load(&entry->start);
	block->kind = PINBUF_KIND_SCRATCH;
}

bool pb_pool_find(struct pb_pool *pool, const char *ptr, struct pb_block *block)
{
	uint32_t low = 0, high = pb_pool_top(pool);

	/* Entries above a live block may change meanwhile, but they all start after it. */
	while (low < high) {
		uint32_t middle = high - (high - low) / 2;

		if (pb_load(&pool->entries[middle].start) <= ptr)
			low = middle;
		else
			high = middle - 1;
	}
	describe(&pool->entries[low], block);
	return low;
}

int pb_pool_walk(struct pb_pool *pool, struct pb_block *block, pb_block_fn visit, void *context)
{
	int result = 0;

	for (uint32_t i = 1; !result && i <= pb_pool_top(pool); i++) {
		describe(&pool->entries[i], block);
		result = visit(block, context);
	}
	return result;
}
