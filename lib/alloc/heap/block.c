// SPDX-License-Identifier: MIT
/* The slow paths of a heap's blocks: taking, giving back and resizing. */
#include <errno.h>
#include <stdlib.h>

#include "alloc/heap/block.h"
#include "alloc/heap/span.h"

/* The most calls after which a large change in a thread's counts reaches the heap's. */
#define MOST_UNFOLDED 256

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
	*visit = (struct visit){ .heap = heap, .self = pb_enter() };
	visit->cache = pb_cache_get(visit->self, heap);
	visit->counts = visit->cache ? &visit->cache->counts : &visit->loose_counts;
}

static pb_inline void end_visit(struct visit *visit)
{
	struct pb_cache *cache = visit->cache;
	struct pb_counts *counts = visit->counts;

	/* Every thread writes the heap's sums, so they hear only of large changes, and ever more seldom. */
	if (!cache ||
	    ((uint64_t)llabs(counts->high - counts->below) >= cache->budget * PB_PAGE &&
	     counts->allocations + counts->frees > pb_min(cache->folds / 64, MOST_UNFOLDED))) {
		pb_counts_fold(counts, visit->heap);
		if (cache)
			cache->folds++;
	}
	pb_leave(visit->self);
	if (unlikely(pb_load(&visit->heap->unsettled)))
		pb_settle(visit->heap);
}

static pb_inline struct pb_tract *take_tract(struct visit *visit, const struct pb_want *want)
{
	struct pb_zone *zone = visit->cache ? visit->cache->zone : &visit->heap->first_zone;
	struct pb_tract *tract = pb_space_take(visit->heap, zone, want);

	if (unlikely(!tract) && visit->cache) {
		pb_cache_flush(visit->cache);
		tract = pb_space_take(visit->heap, zone, want);
	}
	return tract;
}

/* One slot, and half a stack for the cache. A new slab is made of @fresh, or else as @want says. */
static struct pb_slot take_small(struct visit *visit, unsigned int class,
				 const struct pb_want *want, struct pb_tract *fresh)
{
	struct pb_cache *cache = visit->cache;
	struct pb_arena *arena = cache ? cache->arena : visit->heap->arenas;
	struct pb_slot slot = { 0 }, *slots = cache ? cache->stacks[class] : &slot;
	size_t batch = cache ? PB_STACK_DEPTH / 2 : 1, depth = cache ? cache->depths[class] : 0;

	if (!depth && !fresh) {
		depth = pb_arena_take(arena, class, NULL, slots, batch);
		fresh = depth ? NULL : take_tract(visit, want);
	}
	if (fresh) {
		/* A hook may have freed some while the heap grew. */
		pb_arena_give(slots, depth);
		depth = pb_arena_take(arena, class, fresh, slots, batch);
	}
	if (!cache || !depth)
		return slot;
	cache->depths[class] = (uint32_t)--depth;
	return slots[depth];
}

/* A block from @fresh, or else from what the heap holds. @class is 0 for a tract of its own. */
static pb_inline void *take(const struct pb_block_request *request, unsigned int class,
			    const struct pb_want *want, struct pb_tract *fresh)
{
	struct pb_slot slot = { 0 };
	struct visit visit;

	begin_visit(&visit, request->heap);
	/* A fresh tract may have been barred by now, and is then no place for later blocks. */
	if (class && (!fresh || pb_tract_is_open(fresh))) {
		slot = take_small(&visit, class, want, fresh);
	} else {
		if (!fresh && visit.cache && want->room <= PB_CACHED_LENGTH &&
		    want->alignment <= PB_PAGE)
			fresh = pb_cache_pop(visit.cache, want->room);
		if (!fresh)
			fresh = take_tract(&visit, want);
		if (fresh)
			slot = (struct pb_slot){ pb_load(&fresh->base), &fresh->state };
	}
	if (likely(slot.base)) {
		if (unlikely(request->headroom))
			pb_store(&request->heap->has_headroom, true);
		pb_count_alloc(visit.counts, request->size);
		pb_block_begin(slot.base, slot.state, request->size, request->alignment);
	}
	end_visit(&visit);
	return slot.base;
}

void *pb_block_take(struct pb_block_request *request, enum pb_effort effort)
{
	bool frugal = effort == PB_FRUGAL;
	const struct pb_filler *filler = frugal ? NULL : request->filler;
	size_t size = request->size, alignment = request->alignment;
	bool in_slab = size <= PB_SMALL_MAX && alignment <= PB_SMALL_MAX && !filler;
	struct pinbuf_heap *heap = request->heap;
	struct pb_tract *fresh = NULL;

	for (bool first = true;; first = false) {
		unsigned int class = in_slab ? pb_class_for(size, alignment) : 0;
		size_t length = in_slab ? pb_slab_length(class) : pb_pages_for(size);
		size_t room = in_slab || frugal ? length : pb_pages_for(size + request->headroom);
		struct pb_want want = { length, room, alignment, frugal, first && !frugal };
		unsigned int chances = pb_acquire(&heap->chances);
		void *ptr = take(request, class, &want, fresh);

		if (unlikely(fresh) && filler && pb_span_of(fresh)->region->filled) {
			request->filled = true;
			pb_debug_allow(ptr, size);
		}
		if (likely(ptr) || effort == PB_HELD_ONLY)
			return ptr;
		/* A stopgap serves one block, so a slab would be wasted on it. */
		if (in_slab && heap->stopgap)
			want.room = want.length = 1;
		if (!pb_heap_grow(heap, &want, filler, chances, &fresh)) {
			in_slab &= want.length == length;
			continue;
		}
		if (!frugal || !in_slab || errno != ENOMEM)
			return NULL;
		/* With no room for a slab, a page of its own is the last resort. */
		in_slab = false;
	}
}

void pb_block_recycle(struct pb_state *state, void *ptr, uint64_t word)
{
	struct pb_span *span = pb_span_at(ptr);
	struct pb_slot slot = { ptr, state };
	struct pb_tract *tract;
	struct pb_cache *cache;
	struct visit visit;
	uint64_t entry;

	begin_visit(&visit, span->heap);
	entry = pb_entry_at(ptr);
	/* A second free so late that the record serves another block has freed that one. */
	if (unlikely(pb_entry_state(entry, ptr) != state)) {
		slot.base = pb_pages_base_of(&span->pages, state);
		entry = pb_entry_at(slot.base);
	}
	pb_debug_free(slot.base, pb_word_size(word));
	pb_count_free(visit.counts, pb_word_size(word));
	cache = pb_entry_cache(entry) == PB_NO_CACHE ? NULL : visit.cache;
	tract = pb_entry_use(entry) == PB_USE_BLOCK ? pb_entry_record(entry) : NULL;
	if (tract && cache) {
		pb_cache_give_tract(cache, tract);
	} else if (tract) {
		tract->next = NULL;
		pb_space_give(span->heap, tract);
	} else if (cache) {
		pb_cache_give_slot(cache, pb_entry_use(entry), slot);
	} else {
		pb_arena_give(&slot, 1);
	}
	end_visit(&visit);
}

/* The block never claims more than its tract has: that grows first, and shrinks last. */
static bool resize_tract(struct pb_tract *tract, uint64_t word, size_t size)
{
	size_t length = pb_pages_for(size);
	bool shrinks = size < pb_word_size(word);

	if ((length > pb_load(&tract->length) && !pb_space_resize(tract, length)) ||
	    !pb_block_set_size(pb_load(&tract->base), &tract->state, word, size))
		return false;
	return !shrinks || pb_space_resize(tract, length);
}

bool pb_block_resize(char *base, struct pb_state *state, uint64_t word, size_t size)
{
	struct pb_span *span = pb_span_at(base);
	uint64_t entry = pb_entry_at(base);
	struct visit visit;
	bool resized;

	begin_visit(&visit, span->heap);
	/* A retired span has lost its guarantee, or is the parent's. */
	resized = size <= span->heap->max_region && span->pages.open;
	if (resized && pb_entry_use(entry) == PB_USE_BLOCK)
		resized = resize_tract(pb_entry_record(entry), word, size);
	else if (resized)
		resized = size <= PB_CLASS_SIZE(pb_entry_use(entry)) &&
			  pb_block_set_size(base, state, word, size);
	if (resized)
		pb_count_resize(visit.counts, (int64_t)size - (int64_t)pb_word_size(word));
	end_visit(&visit);
	return resized;
}

void pb_cut_headroom(struct pinbuf_heap *heap)
{
	struct pb_span *span;

	if (!atomic_exchange(&heap->has_headroom, false))
		return;
	pb_list_for_each(span, &heap->spans, link) {
		for (struct pb_tract *at = span->pages.tracts; at; at = at->after) {
			uint64_t word = pb_load(&at->state.word);

			if (word)
				pb_space_resize(at, pb_pages_for(pb_word_size(word)));
		}
	}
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
