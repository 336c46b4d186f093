/* SPDX-License-Identifier: MIT */
/* Heap blocks. The inline paths touch only the thread's cache and the block's state. */
#ifndef PB_ALLOC_BLOCK_H
#define PB_ALLOC_BLOCK_H

#include "alloc/cache.h"
#include "alloc/debug.h"

/* The alignment that a request gets, or 0 with EINVAL set. */
size_t pb_pick_alignment(size_t alignment, size_t size);

/* Refuses with -ENOMEM a size or an alignment past PB_MAX_BLOCK. */
int pb_check_block_size(size_t size, size_t alignment);

/* Set once it is known that the system's page is PB_PAGE. It spares the inline paths a call. */
extern atomic_bool pb_pages_match_system;

/* The usual request, which needs no pb_pick_alignment(): its alignment, or else 0. */
static pb_inline size_t pb_plain_alignment(size_t alignment, size_t size)
{
	if (!alignment) {
		if (likely(size % PB_PAGE) || !size)
			return PB_MIN_ALIGNMENT;
		return pb_load(&pb_pages_match_system) ? PB_PAGE : 0;
	}
	if (unlikely(alignment > PB_PAGE || (alignment & (alignment - 1))))
		return 0;
	return pb_max(alignment, PB_MIN_ALIGNMENT);
}

static pb_inline void *pb_block_begin(char *base, struct pb_state *state, size_t size,
				      size_t alignment)
{
	pb_debug_alloc(base, size);
	pb_publish(&state->word, pb_live_word(size, alignment));
	return base;
}

/* Takes a block from this thread's cache of heap @id. False if it is not that easy. */
static pb_inline bool pb_block_from_cache(unsigned int id, size_t alignment, size_t size,
					  void **ptr)
{
	struct pb_thread *self = pb_self;
	struct pb_slot slot = { 0 };
	struct pb_cache *cache;

	alignment = pb_plain_alignment(alignment, size);
	cache = pb_try_enter(self) ? self->caches[id] : NULL;
	if (unlikely(!cache || !alignment))
		goto miss;

	if (likely(size <= PB_SMALL_MAX)) {
		unsigned int class = pb_class_for(size, alignment);

		if (unlikely(!cache->depths[class]))
			goto miss;
		slot = cache->stacks[class][--cache->depths[class]];
	} else {
		if (size <= PB_CACHED_PAGES * PB_PAGE)
			slot.base = pb_cache_pop_extent(cache, pb_pages_for(size));
		if (!slot.base)
			goto miss;
		slot.state = &pb_page_at(slot.base)->state;
	}
	pb_count_alloc(&cache->counts, size);
	*ptr = pb_block_begin(slot.base, slot.state, size, alignment);
	pb_leave_quickly(self);
	return true;

miss:
	pb_leave_quickly(self);
	return false;
}

/* The whole way: checks, refills, growth, and a trim before failing. */
void *pb_block_alloc(struct pinbuf_heap *heap, size_t alignment, size_t size);

/* The same for a large block of filler->size. Sets *@filled if it is fresh and has its bytes. */
void *pb_block_alloc_filled(struct pinbuf_heap *heap, size_t alignment,
			    const struct pb_filler *filler, bool *filled);

/* Whole pages, if the heap has them or can simply grow. A miss is not counted as a failure. */
void *pb_block_try_pages(struct pinbuf_heap *heap, size_t size);

/* Takes back a block whose state was @word and is now 0: a pb_recycle_fn. */
void pb_block_recycle(void *base, uint64_t word);

/* Resizes a live block without moving it, if that can be done. */
bool pb_block_resize(char *base, struct pb_state *state, uint64_t word, size_t size);

/* Counts a block that has a region to itself, as it comes or goes. */
void pb_block_count(struct pinbuf_heap *heap, size_t size, bool coming);

/* The state of the heap or scratch block that may start at @ptr, which is any address; or NULL. */
struct pb_state *pb_block_state(const void *ptr);

#endif
