// SPDX-License-Identifier: MIT
/* Allocating. The quick path touches only the thread's cache and the block's state. */
#include <string.h>

#include <pinbuf/malloc.h>

#include "alloc/front/front.h"
#include "base/error.h"

/* With no @heap, from the default allocator. */
static pb_noinline void *alloc_slowly(size_t alignment, size_t size, struct pinbuf_heap *heap)
{
	struct pb_block_request request = { .heap = heap, .alignment = alignment, .size = size };
	void *ptr;

	if (!heap && pb_is_plugged(PINBUF_ROLE_DEFAULT) &&
	    pb_plugin_alloc(PINBUF_ROLE_DEFAULT, alignment, size, &ptr))
		return ptr;
	if (!heap)
		request.heap = pinbuf_default_heap(PINBUF_MEMORY_PRIVATE);
	return pb_request_block(&request);
}

static pb_inline void *alloc(size_t alignment, size_t size, struct pinbuf_heap *heap)
{
	struct pb_thread *self = pb_self;
	struct pb_cache *cache;
	struct pb_slot slot;
	size_t plain;

	if (!pb_try_enter(self) || unlikely(!heap && pb_is_plugged(PINBUF_ROLE_DEFAULT)))
		goto miss;
	cache = self->caches[heap ? heap->id : PB_PRIVATE_HEAP];
	plain = pb_plain_alignment(self, alignment, size);
	if (unlikely(!cache || !plain))
		goto miss;

	if (likely(size - 1 < PB_SMALL_MAX)) {
		size_t class = pb_class_for(size, plain), depth = cache->depths[class];

		if (unlikely(!depth))
			goto miss;
		cache->depths[class] = (uint32_t)--depth;
		slot = cache->stacks[class][depth];
	} else {
		struct pb_tract *tract = size - 1 < PB_CACHED_LENGTH * PB_PAGE ?
						 pb_cache_pop(cache, pb_pages_for(size)) :
						 NULL;

		if (!tract)
			goto miss;
		slot = (struct pb_slot){ pb_load(&tract->base), &tract->state };
	}
	pb_block_begin(slot.base, slot.state, size, plain);
	pb_count_alloc(&cache->counts, size);
	pb_leave_quickly(self);
	return slot.base;

miss:
	pb_leave_quickly(self);
	return alloc_slowly(alignment, size, heap);
}

void *pinbuf_malloc(size_t size)
{
	return alloc(0, size, NULL);
}

void *pinbuf_aligned_alloc(size_t alignment, size_t size)
{
	/* The usual alignment as a constant, which folds most of the path away. */
	if (likely(alignment == PB_MIN_ALIGNMENT))
		return alloc(PB_MIN_ALIGNMENT, size, NULL);
	return alloc(alignment, size, NULL);
}

void *pinbuf_heap_alloc(struct pinbuf_heap *heap, size_t alignment, size_t size)
{
	if (unlikely(!heap))
		return pb_fail_null(EINVAL,
				    "the heap is NULL; pass one, such as pinbuf_default_heap()");
	return alloc(alignment, size, heap);
}

void *pinbuf_calloc(size_t count, size_t size)
{
	size_t total;
	void *ptr;

	if (pb_mul_overflows(count, size, &total))
		return pb_fail_null(ENOMEM, "%zu elements of %zu bytes overflow; ask for less",
				    count, size);
	ptr = pinbuf_malloc(total);
	return ptr ? memset(ptr, 0, total) : NULL;
}
