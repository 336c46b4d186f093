// SPDX-License-Identifier: MIT
/* The tracts of a heap's zones, and the sums and lists that follow them. */
#include "alloc/heap/space.h"
#include "base/lifeline.h"
#include "base/settings.h"

/* The free tracts to try in each bin: at first, and before looking elsewhere. */
#define GLANCE 2
#define PATIENCE 64
/* What one tract from another zone costs, in tracts that move with their span. */
#define STRAY_COST 8

struct pb_zone *pb_zone_lock(struct pb_span *span)
{
	for (;;) {
		struct pb_zone *zone = pb_acquire(&span->zone);

		pb_lock(&zone->lock);
		if (likely(zone == pb_load(&span->zone)))
			return zone;
		pb_unlock(&zone->lock);
	}
}

/* False if *@bytes is only the default. */
static bool idle_limit(const struct pinbuf_heap *heap, uint64_t *bytes)
{
	*bytes = heap->idle_limit;
	if (*bytes || pb_idle_limit(bytes))
		return true;
	*bytes += pb_load(&heap->regrown_bytes);
	return false;
}

bool pb_space_is_too_idle(const struct pinbuf_heap *heap)
{
	size_t idle = pb_load(&heap->idle_bound);
	uint64_t limit;

	return (idle_limit(heap, &limit) || idle > pb_load(&heap->open_bytes) / 2) && idle > limit;
}

void pb_space_bound_idle(struct pinbuf_heap *heap, struct pb_zone *zone)
{
	heap->idle_bound += zone->idle_bytes - zone->idle_bound;
	zone->idle_bound = zone->idle_bytes;
}

static bool is_sparse(const struct pb_zone *zone)
{
	return zone->used_bytes / 2 > zone->taken_pages * PB_PAGE;
}

/* Takes a span off its zone's lists, and out of its sums of spans. */
static void unlist(struct pb_span *span)
{
	pb_list_del(&span->empty_link);
	if (span->sum)
		*span->sum -= pb_span_size(span);
	span->sum = NULL;
}

static void relist(struct pb_span *span)
{
	struct pb_zone *zone = pb_load(&span->zone);
	struct pinbuf_heap *heap = span->heap;
	enum pb_release kind = !span->pages.open ? PB_RELEASE_DUE :
			       span->reserved	 ? PB_RELEASE_RESERVED :
						   PB_RELEASE_IDLE;

	unlist(span);
	if (kind == PB_RELEASE_IDLE) {
		span->sum = span->pages.taken ? &zone->used_bytes : &zone->idle_bytes;
		*span->sum += pb_span_size(span);
	}
	if (span->pages.taken)
		return;
	pb_list_add_tail(&span->empty_link, &zone->empty[kind]);
	if (zone->idle_bytes > zone->idle_bound)
		pb_space_bound_idle(heap, zone);
	if (kind == PB_RELEASE_DUE || pb_space_is_too_idle(heap))
		pb_store(&heap->unsettled, true);
}

/* Follows a change to a span that had @before pages taken. */
static pb_inline void account(struct pb_zone *zone, struct pb_span *span, size_t before)
{
	zone->taken_pages += span->pages.taken - before;
	if (unlikely(!before || !span->pages.taken))
		relist(span);
}

static pb_inline struct pb_tract *cut(struct pb_zone *zone, struct pb_tract *tract, size_t length,
				      size_t alignment)
{
	size_t before = tract->pages->taken;

	tract = pb_tract_take(tract, length, alignment);
	account(zone, pb_span_of(tract), before);
	zone->turnover += length;
	if (unlikely(zone->drain_debt) && !is_sparse(zone))
		zone->drain_debt--;
	return tract;
}

static pb_inline struct pb_tract *take(struct pb_zone *zone, const struct pb_want *want)
{
	struct pb_tract *tract = pb_tract_find(&zone->bins, want->room, want->alignment, GLANCE);

	if (unlikely(!tract))
		tract = pb_tract_find(&zone->bins, want->length, want->alignment,
				      want->frugal ? SIZE_MAX : PATIENCE);
	return likely(tract) ? cut(zone, tract, want->room, want->alignment) : NULL;
}

static void move_span(struct pb_span *span, struct pb_zone *from, struct pb_zone *to)
{
	pb_lock(from < to ? &from->lock : &to->lock);
	pb_lock(from < to ? &to->lock : &from->lock);
	if (pb_load(&span->zone) == from && span->pages.open) {
		pb_tracts_move(&span->pages, &to->bins);
		from->taken_pages -= span->pages.taken;
		to->taken_pages += span->pages.taken;
		pb_publish(&span->zone, to);
		span->strays = 0;
		relist(span);
		/* It may have slipped past a thread that was going through the zones. */
		span->heap->chances++;
	}
	pb_unlock(&from->lock);
	pb_unlock(&to->lock);
}

/* The span follows if it was empty, or if its own zone has long had no use for it. */
static struct pb_tract *take_from(struct pb_zone *other, struct pb_zone *own,
				  const struct pb_want *want)
{
	struct pb_tract *tract;
	bool follows = false;

	pb_lock(&other->lock);
	tract = take(other, want);
	if (tract)
		follows = tract->pages->taken == pb_load(&tract->length) ||
			  ++pb_span_of(tract)->strays > tract->pages->tracts_made / STRAY_COST + 2;
	pb_unlock(&other->lock);
	if (follows)
		move_span(pb_span_of(tract), other, own);
	return tract;
}

/* The zones are tried in the order of how well they seem to fit. */
static pb_noinline struct pb_tract *take_elsewhere(struct pinbuf_heap *heap, struct pb_zone *own,
						   const struct pb_want *want)
{
	uint64_t tried = 1ULL << own->number;
	struct pb_tract *tract = NULL;

	while (!tract) {
		struct pb_zone *zone, *best = NULL;
		size_t best_bin = PB_BINS;

		pb_for_each_zone(zone, heap) {
			size_t bin = pb_bins_peek(&zone->bins, want->length);

			if (bin < best_bin && !(tried >> zone->number & 1)) {
				best = zone;
				best_bin = bin;
			}
		}
		if (!best)
			break;
		tried |= 1ULL << best->number;
		tract = take_from(best, own, want);
	}
	return tract;
}

struct pb_tract *pb_space_take(struct pinbuf_heap *heap, struct pb_zone *zone,
			       const struct pb_want *want)
{
	struct pb_tract *tract;

	pb_lock(&zone->lock);
	tract = take(zone, want);
	if (likely(tract))
		pb_span_of(tract)->strays = 0;
	pb_unlock(&zone->lock);
	return likely(tract) ? tract : take_elsewhere(heap, zone, want);
}

/* Asks for a drain if the heap has lately come to hold too much in spans that are not empty. */
static void unlock_after_giving(struct pinbuf_heap *heap, struct pb_zone *zone)
{
	uint64_t limit;

	if (unlikely(is_sparse(zone)) && !zone->drain_debt) {
		idle_limit(heap, &limit);
		if (heap->open_bytes - heap->reserved_bytes > limit) {
			heap->sparse = true;
			heap->unsettled = true;
		}
	}
	pb_unlock(&zone->lock);
}

void pb_space_give(struct pinbuf_heap *heap, struct pb_tract *chain)
{
	while (chain) {
		struct pb_zone *zone = pb_zone_lock(pb_span_of(chain));

		do {
			struct pb_tract *tract = chain;
			struct pb_span *span = pb_span_of(tract);
			size_t before = span->pages.taken;

			chain = tract->next;
			pb_tract_give(tract);
			account(zone, span, before);
		} while (chain && pb_load(&pb_span_of(chain)->zone) == zone);
		unlock_after_giving(heap, zone);
	}
}

bool pb_space_resize(struct pb_tract *tract, size_t length)
{
	struct pb_span *span = pb_span_of(tract);
	struct pb_zone *zone = pb_zone_lock(span);
	size_t before = span->pages.taken;
	bool resized = pb_tract_resize(tract, length);

	account(zone, span, before);
	unlock_after_giving(span->heap, zone);
	return resized;
}

struct pb_tract *pb_space_add(struct pb_span *span, size_t length, uint64_t since)
{
	struct pb_zone *zone = pb_zone_lock(span);
	struct pinbuf_heap *heap = span->heap;
	struct pb_tract *tract;

	heap->open_bytes += pb_span_size(span);
	heap->reserved_bytes += span->reserved ? pb_span_size(span) : 0;
	zone->drain_debt = 0;
	tract = pb_tracts_open(&span->pages, &zone->bins);
	tract = length ? cut(zone, tract, length, PB_PAGE) : NULL;
	relist(span);
	if (pb_heap_is_inherited(heap) && since != pb_fork_clock()) {
		pb_pages_show(&span->pages, 0, span->pages.count, since, pb_fork_clock());
		pb_tracts_sort(&span->pages);
		pb_pages_bar(&span->pages);
		heap->aside_units += span->pages.aside;
	}
	/* It serves the block that it was made for, and must not weaken any later one. */
	if (span->region->stopgap) {
		pb_space_close(span);
		pb_pages_bar(&span->pages);
	}
	pb_unlock(&zone->lock);
	return tract;
}

void pb_space_unreserve(struct pb_span *span)
{
	span->heap->reserved_bytes -= span->reserved ? pb_span_size(span) : 0;
	span->reserved = false;
	relist(span);
}

void pb_space_close(struct pb_span *span)
{
	if (span->pages.open) {
		span->heap->open_bytes -= pb_span_size(span);
		span->heap->aside_units -= span->pages.aside;
		pb_tracts_move(&span->pages, NULL);
	}
	pb_space_unreserve(span);
}
