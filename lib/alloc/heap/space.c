// SPDX-License-Identifier: MIT
/* A heap's extents under its lock, and the sums and lists that follow them. */
#include "alloc/heap/space.h"
#include "base/settings.h"

/* The free extents to try in each bin: at first, and before the heap grows. */
#define GLANCE 2
#define PATIENCE 64

static size_t size_of(const struct pb_span *span)
{
	return span->pages.count * PB_PAGE;
}

/* False if *@bytes is only the default. */
static bool idle_limit(const struct pinbuf_heap *heap, uint64_t *bytes)
{
	*bytes = heap->idle_limit;
	return *bytes || pb_idle_limit(bytes);
}

bool pb_space_is_too_idle(const struct pinbuf_heap *heap)
{
	uint64_t limit;

	if (!idle_limit(heap, &limit) && heap->idle_bytes <= heap->open_bytes - heap->idle_bytes)
		return false;
	return heap->idle_bytes > limit;
}

static bool is_sparse(const struct pinbuf_heap *heap)
{
	return (heap->open_bytes - heap->reserved_bytes - heap->idle_bytes) / 2 >
	       pb_load(&heap->taken_pages) * PB_PAGE;
}

/* Puts a span on the list where it belongs, if it is empty. */
static void relist(struct pb_span *span)
{
	struct pinbuf_heap *heap = span->heap;
	bool dead = !span->pages.bins || pb_pages_are_spent(&span->pages);

	pb_list_del(&span->empty_link);
	heap->idle_bytes -= span->idle ? size_of(span) : 0;
	span->idle = !span->pages.taken && !dead && !span->reserved;
	heap->idle_bytes += span->idle ? size_of(span) : 0;
	if (span->pages.taken)
		return;
	pb_list_add_tail(&span->empty_link, dead       ? &heap->dead :
					    span->idle ? &heap->idle :
							 &heap->unused_reserves);
	if (dead || pb_space_is_too_idle(heap))
		pb_store(&heap->unsettled, true);
}

/* Follows a change to a span that had @before pages taken. */
static pb_inline void account(struct pb_span *span, size_t before)
{
	atomic_size_t *sum = &span->heap->taken_pages;

	pb_store(sum, pb_load(sum) + span->pages.taken - before);
	if (unlikely(!before || !span->pages.taken))
		relist(span);
}

static pb_inline struct pb_extent *take(struct pb_extent *extent, size_t length, size_t alignment)
{
	size_t before = extent->pages->taken;

	extent = pb_extent_take(extent, length, alignment);
	account(pb_span_of(extent), before);
	return extent;
}

struct pb_extent *pb_space_take(struct pinbuf_heap *heap, const struct pb_want *want)
{
	struct pb_extent *extent;

	pb_lock(&heap->lock);
	extent = pb_extent_find(&heap->bins, want->room, want->alignment, GLANCE);
	if (unlikely(!extent))
		extent = pb_extent_find(&heap->bins, want->length, want->alignment,
					want->frugal ? SIZE_MAX : PATIENCE);
	if (likely(extent))
		extent = take(extent, want->room, want->alignment);
	if (unlikely(heap->drain_debt) && !is_sparse(heap))
		heap->drain_debt--;
	pb_unlock(&heap->lock);
	return extent;
}

/* Asks for a drain if the heap has lately come to hold too much in spans that are not empty. */
static void unlock_after_giving(struct pinbuf_heap *heap)
{
	uint64_t limit = UINT64_MAX;

	if (unlikely(is_sparse(heap)) && !heap->drain_debt)
		idle_limit(heap, &limit);
	if (unlikely(heap->open_bytes - heap->reserved_bytes > limit)) {
		heap->sparse = true;
		heap->unsettled = true;
	}
	pb_unlock(&heap->lock);
}

void pb_space_give(struct pinbuf_heap *heap, struct pb_extent *chain)
{
	pb_lock(&heap->lock);
	for (struct pb_extent *next; chain; chain = next) {
		struct pb_span *span = pb_span_of(chain);
		size_t before = span->pages.taken;

		next = chain->next;
		pb_extent_give(chain);
		account(span, before);
	}
	unlock_after_giving(heap);
}

bool pb_space_resize(struct pb_extent *extent, size_t length)
{
	struct pb_span *span = pb_span_of(extent);
	size_t before;
	bool resized;

	pb_lock(&span->heap->lock);
	before = span->pages.taken;
	resized = pb_extent_resize(extent, length);
	account(span, before);
	unlock_after_giving(span->heap);
	return resized;
}

struct pb_extent *pb_space_add(struct pb_span *span, size_t length)
{
	struct pinbuf_heap *heap = span->heap;
	struct pb_extent *extent;

	pb_lock(&heap->lock);
	heap->open_bytes += size_of(span);
	heap->reserved_bytes += span->reserved ? size_of(span) : 0;
	heap->drain_debt = 0;
	extent = pb_extents_open(&span->pages, &heap->bins);
	extent = length ? take(extent, length, PB_PAGE) : NULL;
	relist(span);
	/* It serves the block that it was made for, and must not weaken any later one. */
	if (span->region->stopgap) {
		pb_space_close(span);
		pb_pages_bar(&span->pages, false);
	}
	pb_unlock(&heap->lock);
	return extent;
}

void pb_space_unreserve(struct pb_span *span)
{
	span->heap->reserved_bytes -= span->reserved ? size_of(span) : 0;
	span->reserved = false;
	relist(span);
}

void pb_space_close(struct pb_span *span)
{
	if (span->pages.bins) {
		span->heap->open_bytes -= size_of(span);
		pb_extents_close(&span->pages);
	}
	pb_space_unreserve(span);
}
