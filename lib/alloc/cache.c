// SPDX-License-Identifier: MIT
/* Filling and emptying the threads' caches. */
#include <stdlib.h>
#include <string.h>

#include "alloc/cache.h"
#include "alloc/extent.h"
#include "alloc/stats.h"

#define BATCH (PB_STACK_DEPTH / 2)

/* Together, the caches may hold this share of what the heap has in use. */
#define BUDGET_SHARE 20
#define LEAST_BUDGET (PB_MIB / PB_PAGE)
#define MOST_BUDGET (64 * PB_MIB / PB_PAGE)

static void set_budget(struct pb_cache *cache)
{
	const struct pinbuf_heap *heap = cache->heap;
	size_t share = pb_load(&heap->used_pages) / BUDGET_SHARE / pb_load(&heap->caches);

	cache->budget = pb_min(pb_max(share, LEAST_BUDGET), MOST_BUDGET);
}

struct pb_cache *pb_cache_get(struct pb_thread *self, struct pinbuf_heap *heap)
{
	struct pb_cache *cache = self ? self->caches[heap->id] : NULL;

	if (likely(cache) || !self || heap->destroyed)
		return cache;
	cache = calloc(1, sizeof(*cache));
	if (!cache)
		return NULL;
	cache->heap = heap;
	heap->caches++;
	set_budget(cache);
	self->caches[heap->id] = cache;
	return cache;
}

bool pb_cache_take_small(struct pb_cache *cache, struct pinbuf_heap *heap, unsigned int arena,
			 unsigned int class, struct pb_slot *slot)
{
	if (!cache)
		return pb_slab_take(heap, arena, class, slot, 1);
	if (!cache->depths[class])
		cache->depths[class] =
			(uint32_t)pb_slab_take(heap, arena, class, cache->stacks[class], BATCH);
	if (!cache->depths[class])
		return false;
	*slot = cache->stacks[class][--cache->depths[class]];
	return true;
}

void pb_cache_give_small(struct pb_cache *cache, unsigned int class, struct pb_slot slot)
{
	struct pb_slot *stack;

	if (!cache) {
		pb_slab_give(&slot, 1);
		return;
	}
	stack = cache->stacks[class];
	if (cache->depths[class] == PB_STACK_DEPTH) {
		pb_slab_give(stack, BATCH);
		cache->depths[class] -= BATCH;
		memmove(stack, stack + BATCH, cache->depths[class] * sizeof(*stack));
	}
	stack[cache->depths[class]++] = slot;
}

char *pb_cache_take_extent(struct pb_cache *cache, struct pinbuf_heap *heap, size_t pages,
			   size_t alignment)
{
	char *extent = NULL;

	if (cache && pages <= PB_CACHED_PAGES && alignment <= PB_PAGE)
		extent = pb_cache_pop_extent(cache, pages);
	return extent ? extent : pb_extent_take(heap, pages, alignment);
}

/* The next cached length after the cursor, going round. There is one. */
static size_t next_length(const struct pb_cache *cache)
{
	size_t at = cache->cursor + 1;

	for (;;) {
		uint64_t lengths = cache->used_lengths[at / 64] >> at % 64;

		if (lengths)
			return at + (size_t)__builtin_ctzll(lengths);
		at = at > PB_CACHED_PAGES ? 0 : pb_align_up(at + 1, 64);
	}
}

/* Takes from each length in turn, so that those in demand keep some and the others run dry. */
static void evict(struct pb_cache *cache, size_t keep)
{
	char *chain = NULL;

	while (cache->pages > keep) {
		char *extent;

		cache->cursor = next_length(cache);
		extent = pb_cache_pop_extent(cache, cache->cursor);
		pb_store(&pb_page_at(extent)->next, chain);
		chain = extent;
	}
	if (chain)
		pb_extent_give_chain(cache->heap, chain);
}

void pb_cache_give_extent(struct pb_cache *cache, char *extent)
{
	struct pb_page *page = pb_page_at(extent);
	size_t pages = pb_load(&page->length);

	if (!cache || pages > PB_CACHED_PAGES) {
		pb_extent_give(extent);
		return;
	}
	pb_cache_push_extent(cache, extent, page, pages);
	set_budget(cache);
	if (cache->pages > cache->budget)
		evict(cache, cache->budget - cache->budget / 16);
}

void pb_cache_flush(struct pb_cache *cache)
{
	for (unsigned int class = 1; class <= PB_CLASSES; class ++) {
		pb_slab_give(cache->stacks[class], cache->depths[class]);
		cache->depths[class] = 0;
	}
	evict(cache, 0);
	pb_counts_fold(&cache->counts, cache->heap);
}

void pb_cache_destroy(struct pb_thread *thread, unsigned int id)
{
	struct pb_cache *cache = thread->caches[id];

	if (!cache)
		return;
	pb_cache_flush(cache);
	cache->heap->caches--;
	thread->caches[id] = NULL;
	free(cache);
}

void pb_cache_flush_all(struct pinbuf_heap *heap)
{
	struct pb_thread *thread;

	pb_list_for_each(thread, &pb_threads, link)
		if (thread->caches[heap->id])
			pb_cache_flush(thread->caches[heap->id]);
}
