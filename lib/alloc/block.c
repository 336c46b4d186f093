// SPDX-License-Identifier: MIT
/* Heap blocks, when the thread's cache is not enough. */
#include "alloc/block.h"
#include "alloc/extent.h"
#include "alloc/pool.h"
#include "alloc/span.h"
#include "alloc/stats.h"
#include "base/error.h"

atomic_bool pb_pages_match_system;

size_t pb_pick_alignment(size_t alignment, size_t size)
{
	if (!alignment && size && !(size % PB_PAGE)) {
		size_t page = pb_page_size();

		if (page == PB_PAGE && !pb_load(&pb_pages_match_system))
			pb_store(&pb_pages_match_system, true);
		if (!(size & (page - 1)))
			return page;
	}
	if (alignment & (alignment - 1)) {
		pb_set_error(EINVAL,
			     "alignment %zu is not a power of two; pass one, or 0 for the default",
			     alignment);
		return 0;
	}
	return pb_max(alignment, PB_MIN_ALIGNMENT);
}

int pb_check_block_size(size_t size, size_t alignment)
{
	if (size <= PB_MAX_BLOCK && alignment <= PB_MAX_BLOCK)
		return 0;
	return pb_fail(
		ENOMEM,
		"%zu bytes aligned to %zu exceed the largest block or region, of %zu; ask for less",
		size, alignment, PB_MAX_BLOCK);
}

static bool is_small(size_t size, size_t alignment)
{
	return size <= PB_SMALL_MAX && alignment <= PB_SMALL_MAX;
}

/* What a thread has in a section of the slow path. */
struct visit {
	struct pinbuf_heap *heap;
	struct pb_thread *self;
	struct pb_cache *cache;
	struct pb_counts *counts;
	struct pb_counts loose_counts; /* if there is no cache */
};

static pb_inline void begin_visit(struct visit *visit, struct pinbuf_heap *heap)
{
	visit->heap = heap;
	visit->self = pb_enter();
	visit->cache = pb_cache_get(visit->self, heap);
	visit->loose_counts = (struct pb_counts){ 0 };
	visit->counts = visit->cache ? &visit->cache->counts : &visit->loose_counts;
}

static pb_inline void end_visit(struct visit *visit)
{
	int64_t drift = visit->cache ? (int64_t)(visit->cache->budget * PB_PAGE) : 0;

	/* Every thread writes the heap's sums, so they hear only of large changes. */
	if (visit->counts->live >= drift || visit->counts->live <= -drift)
		pb_counts_fold(visit->counts, visit->heap);
	pb_leave(visit->self);
	if (unlikely(pb_load(&visit->heap->unsettled)))
		pb_settle(visit->heap);
}

static bool take_slot(struct visit *visit, size_t alignment, size_t size, bool in_slab,
		      struct pb_slot *slot)
{
	if (in_slab)
		return pb_cache_take_small(visit->cache, visit->heap,
					   visit->self ? visit->self->arena : 0,
					   pb_class_for(size, alignment), slot);
	slot->base = pb_cache_take_extent(visit->cache, visit->heap, pb_pages_for(size), alignment);
	if (slot->base)
		slot->state = &pb_page_at(slot->base)->state;
	return slot->base;
}

/* A block from what the heap holds now. */
static void *take(struct pinbuf_heap *heap, size_t alignment, size_t size, bool in_slab)
{
	struct pb_slot slot;
	struct visit visit;
	void *ptr = NULL;
	bool taken;

	begin_visit(&visit, heap);
	taken = take_slot(&visit, alignment, size, in_slab, &slot);
	if (unlikely(!taken) && visit.cache) {
		pb_cache_flush(visit.cache);
		taken = take_slot(&visit, alignment, size, in_slab, &slot);
	}
	if (taken) {
		pb_count_alloc(visit.counts, size);
		ptr = pb_block_begin(slot.base, slot.state, size, alignment);
	}
	end_visit(&visit);
	return ptr;
}

static void *take_or_grow(struct pinbuf_heap *heap, size_t alignment, size_t size, bool frugal)
{
	bool in_slab = is_small(size, alignment);

	for (;;) {
		void *ptr = take(heap, alignment, size, in_slab);
		size_t pages;

		if (likely(ptr))
			return ptr;
		pages = in_slab ? pb_slab_pages(pb_class_for(size, alignment)) : pb_pages_for(size);
		if (!pb_heap_grow(heap, pages * PB_PAGE, alignment, frugal))
			continue;
		if (!frugal || !in_slab || errno != ENOMEM)
			return NULL;
		/* With no room for a slab, a page of its own is the last resort. */
		in_slab = false;
	}
}

static void *take_or_fill(struct pinbuf_heap *heap, size_t alignment,
			  const struct pb_filler *filler, bool *filled)
{
	void *ptr = take(heap, alignment, filler->size, false);
	struct pb_span *span = ptr ? NULL : pb_heap_grow_filled(heap, alignment, filler);
	struct visit visit;

	if (!span)
		return ptr;
	begin_visit(&visit, heap);
	pb_extent_resize(span->base, pb_pages_for(filler->size));
	pb_count_alloc(visit.counts, filler->size);
	ptr = pb_block_begin(span->base, &pb_page_at(span->base)->state, filler->size, alignment);
	end_visit(&visit);
	*filled = span->region->filled;
	if (*filled)
		pb_debug_allow(ptr, filler->size);
	return ptr;
}

void *pb_block_try_pages(struct pinbuf_heap *heap, size_t size)
{
	return size <= heap->max_region ? take_or_grow(heap, PB_PAGE, size, false) : NULL;
}

static pb_inline void *alloc(struct pinbuf_heap *heap, size_t alignment, size_t size,
			     const struct pb_filler *filler, bool *filled)
{
	void *ptr = NULL;

	alignment = pb_pick_alignment(alignment, size);
	if (!alignment)
		return NULL;

	if (likely(size <= heap->max_region && alignment <= PB_MAX_BLOCK)) {
		ptr = filler ? take_or_fill(heap, alignment, filler, filled) :
			       take_or_grow(heap, alignment, size, false);
		if (unlikely(!ptr) && errno == ENOMEM) {
			pb_trim_for(heap, size);
			ptr = take_or_grow(heap, alignment, size, true);
		}
	} else {
		pb_set_error(
			ENOMEM,
			"%zu bytes aligned to %zu exceed the heap's largest region, of %zu; ask for less, or %s",
			size, alignment, heap->max_region,
			heap->style.flags & PINBUF_REGION_CONTIGUOUS ?
				"use a heap that is not contiguous" :
				"raise max_region");
	}
	if (unlikely(!ptr))
		heap->tally.failures++;
	return ptr;
}

void *pb_block_alloc(struct pinbuf_heap *heap, size_t alignment, size_t size)
{
	return alloc(heap, alignment, size, NULL, NULL);
}

void *pb_block_alloc_filled(struct pinbuf_heap *heap, size_t alignment,
			    const struct pb_filler *filler, bool *filled)
{
	return alloc(heap, alignment, filler->size, filler, filled);
}

void pb_block_recycle(void *base, uint64_t word)
{
	struct pb_page *page = pb_page_at(base);
	unsigned int use = pb_load(&page->use);
	struct pb_cache *cache;
	struct visit visit;

	pb_debug_free(base, pb_word_size(word));
	begin_visit(&visit, pb_span_at(base)->heap);
	pb_count_free(visit.counts, pb_word_size(word));
	cache = pb_load(&page->cache) == PB_NO_CACHE ? NULL : visit.cache;
	if (pb_use_is_slab(use))
		pb_cache_give_small(cache, use,
				    (struct pb_slot){ base, pb_slab_state(page, base) });
	else
		pb_cache_give_extent(cache, base);
	end_visit(&visit);
}

static bool resize(char *base, struct pb_state *state, uint64_t word, size_t size)
{
	struct pb_page *page = pb_page_at(base);
	unsigned int use = pb_load(&page->use);
	size_t pages = pb_pages_for(size);

	/* A retired span has lost its guarantee, or is shared with another process. */
	if (pb_load(&page->cache) == PB_NO_CACHE)
		return false;
	if (pb_use_is_slab(use))
		return size <= pb_class_size(use) && pb_state_resize(state, word, size);

	/* The block never claims more than its extent: that grows first, and shrinks last. */
	if (pages > pb_load(&page->length))
		return pb_extent_resize(base, pages) && pb_state_resize(state, word, size);
	return pb_state_resize(state, word, size);
}

bool pb_block_resize(char *base, struct pb_state *state, uint64_t word, size_t size)
{
	struct pinbuf_heap *heap = pb_span_at(base)->heap;
	struct visit visit;
	bool resized;

	if (size > heap->max_region)
		return false;
	begin_visit(&visit, heap);
	resized = resize(base, state, word, size);
	if (resized) {
		pb_debug_resize(base, pb_word_size(word), size);
		pb_count_resize(visit.counts, (int64_t)size - (int64_t)pb_word_size(word));
		if (size < pb_word_size(word) && state == &pb_page_at(base)->state)
			pb_extent_resize(base, pb_pages_for(size));
	}
	end_visit(&visit);
	return resized;
}

void pb_block_count(struct pinbuf_heap *heap, size_t size, bool coming)
{
	struct visit visit;

	begin_visit(&visit, heap);
	if (coming)
		pb_count_alloc(visit.counts, size);
	else
		pb_count_free(visit.counts, size);
	end_visit(&visit);
}

struct pb_state *pb_block_state(const void *ptr)
{
	struct pb_page *page = pb_page_lookup(ptr);
	unsigned int use;

	if (!page)
		return NULL;
	use = pb_load(&page->use);
	if (pb_use_is_slab(use))
		return pb_slab_state(page, ptr);
	if (use == PB_USE_POOL)
		return pb_pool_state(page, ptr);
	return (uintptr_t)ptr % PB_PAGE ? NULL : &page->state;
}
