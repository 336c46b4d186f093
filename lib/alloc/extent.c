// SPDX-License-Identifier: MIT
/* The bins of free extents. Descriptors at both ends of each let a neighbour find it. */
#include "alloc/extent.h"
#include "base/settings.h"

struct pb_radix pb_pages;

static size_t length_of(const char *extent)
{
	return pb_load(&pb_page_at(extent)->length);
}

static void bin_insert(struct pinbuf_heap *heap, char *extent, size_t pages)
{
	struct pb_page *last = pb_page_at(extent + (pages - 1) * PB_PAGE);
	struct pb_page *first = pb_page_at(extent);
	size_t bin = pb_bin_of(pages);
	char *next = heap->bins[bin];

	pb_store(&last->length, (uint32_t)pages);
	pb_store(&last->use, PB_USE_FREE);
	pb_store(&first->length, (uint32_t)pages);
	pb_store(&first->use, PB_USE_FREE);
	pb_store(&first->prev, NULL);
	pb_store(&first->next, next);
	if (next)
		pb_store(&pb_page_at(next)->prev, extent);
	heap->bins[bin] = extent;
	heap->used_bins[bin / 64] |= 1ULL << bin % 64;
	heap->used_words |= 1U << bin / 64;
}

/* Returns the extent's length. */
static size_t bin_remove(struct pinbuf_heap *heap, char *extent)
{
	struct pb_page *first = pb_page_at(extent);
	size_t pages = pb_load(&first->length);
	char *prev = pb_load(&first->prev);
	char *next = pb_load(&first->next);
	size_t bin = pb_bin_of(pages);

	if (next)
		pb_store(&pb_page_at(next)->prev, prev);
	if (prev) {
		pb_store(&pb_page_at(prev)->next, next);
	} else {
		heap->bins[bin] = next;
		heap->used_bins[bin / 64] &= ~((uint64_t)!next << bin % 64);
		heap->used_words &= ~((uint32_t)!heap->used_bins[bin / 64] << bin / 64);
	}
	pb_store(&first->state.word, 0);
	pb_store(&first->use, PB_USE_PLAIN);
	pb_store(&pb_page_at(extent + (pages - 1) * PB_PAGE)->use, PB_USE_PLAIN);
	return pages;
}

/* The first bin from @bin on that has an extent, or PB_BINS. */
static size_t next_bin(const struct pinbuf_heap *heap, size_t bin)
{
	uint64_t bins = heap->used_bins[bin / 64] >> bin % 64;
	uint32_t words = heap->used_words >> bin / 64 >> 1;
	size_t word;

	if (bins)
		return bin + (size_t)__builtin_ctzll(bins);
	if (!words)
		return PB_BINS;
	word = bin / 64 + 1 + (size_t)__builtin_ctz(words);
	return word * 64 + (size_t)__builtin_ctzll(heap->used_bins[word]);
}

static size_t pages_to_align(const char *extent, size_t alignment)
{
	return (-(uintptr_t)extent & (alignment - 1)) >> PB_PAGE_SHIFT;
}

/* Tries at most @patience extents in each bin. */
static char *find_fit(const struct pinbuf_heap *heap, size_t pages, size_t alignment,
		      size_t patience)
{
	for (size_t bin = next_bin(heap, pb_bin_of(pages)); bin < PB_BINS;
	     bin = next_bin(heap, bin + 1)) {
		char *extent = heap->bins[bin];

		for (size_t tried = 0; extent && tried < patience; tried++) {
			if (length_of(extent) >= pages + pages_to_align(extent, alignment))
				return extent;
			extent = pb_load(&pb_page_at(extent)->next);
		}
	}
	return NULL;
}

static void flip_start(struct pb_span *span, const char *extent)
{
	size_t page = (size_t)(extent - span->base) >> PB_PAGE_SHIFT;
	_Atomic(uint64_t) *word = &span->starts[page / 64];

	pb_store(word, pb_load(word) ^ 1ULL << page % 64);
}

bool pb_heap_is_too_idle(const struct pinbuf_heap *heap)
{
	uint64_t limit = heap->idle_limit;

	if (!limit && !pb_idle_limit(&limit) &&
	    heap->idle_bytes <= heap->open_bytes - heap->idle_bytes)
		return false;
	return heap->idle_bytes > limit;
}

static void list_as_idle(struct pb_span *span)
{
	if (span->reserved)
		return;
	pb_list_add_tail(&span->empty_link, &span->heap->idle);
	span->heap->idle_bytes += pb_span_size(span);
}

static void unlist_as_idle(struct pb_span *span)
{
	if (span->reserved)
		return;
	pb_list_del(&span->empty_link);
	span->heap->idle_bytes -= pb_span_size(span);
}

static void count_taken(struct pb_span *span, size_t pages)
{
	if (unlikely(!span->used_pages))
		unlist_as_idle(span);
	span->used_pages += pages;
	pb_store(&span->heap->used_pages, pb_load(&span->heap->used_pages) + pages);
}

static pb_inline void mark_taken(struct pb_span *span, char *extent, size_t pages)
{
	struct pb_page *page = pb_page_at(extent);

	pb_store(&page->length, (uint32_t)pages);
	pb_store(&page->cache, (uint16_t)span->heap->id);
	flip_start(span, extent);
	count_taken(span, pages);
}

char *pb_extent_take(struct pinbuf_heap *heap, size_t pages, size_t alignment)
{
	size_t before, length;
	char *extent;

	pb_lock(&heap->lock);
	extent = find_fit(heap, pages, alignment, 2);
	if (unlikely(!extent))
		extent = find_fit(heap, pages, alignment, SIZE_MAX);
	if (unlikely(!extent))
		goto unlock;

	length = bin_remove(heap, extent);
	before = pages_to_align(extent, alignment);
	if (before)
		bin_insert(heap, extent, before);
	extent += before * PB_PAGE;
	if (length > before + pages)
		bin_insert(heap, extent + pages * PB_PAGE, length - before - pages);
	mark_taken(pb_span_at(extent), extent, pages);
unlock:
	pb_unlock(&heap->lock);
	return extent;
}

static bool is_free(const char *page)
{
	return pb_load(&pb_page_at(page)->use) == PB_USE_FREE;
}

static void release_pages(struct pb_span *span, char *start, size_t pages)
{
	struct pinbuf_heap *heap = span->heap;
	char *end = start + pages * PB_PAGE;

	span->used_pages -= pages;
	pb_store(&heap->used_pages, pb_load(&heap->used_pages) - pages);
	if (unlikely(pb_load(&span->retired))) {
		if (!span->used_pages) {
			pb_list_add(&span->empty_link, &heap->dead);
			pb_store(&heap->unsettled, true);
		}
		return;
	}

	if (end < span->end && is_free(end))
		pages += bin_remove(heap, end);
	if (start > span->base && is_free(start - PB_PAGE)) {
		start -= length_of(start - PB_PAGE) * PB_PAGE;
		pages += bin_remove(heap, start);
	}
	bin_insert(heap, start, pages);

	if (unlikely(!span->used_pages)) {
		list_as_idle(span);
		if (pb_heap_is_too_idle(heap))
			pb_store(&heap->unsettled, true);
	}
}

static void give(struct pb_span *span, char *extent)
{
	flip_start(span, extent);
	release_pages(span, extent, length_of(extent));
}

void pb_extent_give(char *extent)
{
	struct pb_span *span = pb_span_at(extent);
	struct pinbuf_heap *heap = span->heap;

	pb_lock(&heap->lock);
	give(span, extent);
	pb_unlock(&heap->lock);
}

void pb_extent_give_chain(struct pinbuf_heap *heap, char *first)
{
	pb_lock(&heap->lock);
	while (first) {
		char *next = pb_load(&pb_page_at(first)->next);

		give(pb_span_at(first), first);
		first = next;
	}
	pb_unlock(&heap->lock);
}

static bool extend(struct pb_span *span, char *end, size_t extra)
{
	size_t room;

	if (end == span->end || !is_free(end) || length_of(end) < extra)
		return false;
	room = bin_remove(span->heap, end);
	if (room > extra)
		bin_insert(span->heap, end + extra * PB_PAGE, room - extra);
	count_taken(span, extra);
	return true;
}

bool pb_extent_resize(char *extent, size_t pages)
{
	struct pb_span *span = pb_span_at(extent);
	size_t length = length_of(extent);
	bool resized = true;

	pb_lock(&span->heap->lock);
	if (pages < length)
		release_pages(span, extent + pages * PB_PAGE, length - pages);
	else if (pages > length)
		resized = extend(span, extent + length * PB_PAGE, pages - length);
	if (resized)
		pb_store(&pb_page_at(extent)->length, (uint32_t)pages);
	pb_unlock(&span->heap->lock);
	return resized;
}

void pb_extent_open_span(struct pb_span *span, bool taken)
{
	size_t pages = pb_span_size(span) >> PB_PAGE_SHIFT;
	struct pinbuf_heap *heap = span->heap;

	pb_lock(&heap->lock);
	heap->open_bytes += pb_span_size(span);
	list_as_idle(span);
	if (taken)
		mark_taken(span, span->base, pages);
	else
		bin_insert(heap, span->base, pages);
	pb_unlock(&heap->lock);
}

void pb_extent_unreserve_span(struct pb_span *span)
{
	pb_lock(&span->heap->lock);
	if (span->reserved) {
		span->reserved = false;
		if (!span->used_pages)
			list_as_idle(span);
	}
	pb_unlock(&span->heap->lock);
}

void pb_extent_close_span(struct pb_span *span)
{
	bin_remove(span->heap, span->base);
	span->heap->open_bytes -= pb_span_size(span);
	unlist_as_idle(span);
}

void pb_extent_drop_retired(struct pinbuf_heap *heap)
{
	for (size_t bin = next_bin(heap, 0); bin < PB_BINS; bin = next_bin(heap, bin + 1)) {
		char *next;

		for (char *extent = heap->bins[bin]; extent; extent = next) {
			next = pb_load(&pb_page_at(extent)->next);
			if (pb_load(&pb_span_at(extent)->retired))
				bin_remove(heap, extent);
		}
	}
}

int pb_extents_in_use(struct pb_span *span,
		      int (*visit)(struct pb_span *span, char *extent, void *context),
		      void *context)
{
	for (size_t word = 0; word * 64 * PB_PAGE < pb_span_size(span); word++) {
		for (uint64_t bits = pb_load(&span->starts[word]); bits; bits &= bits - 1) {
			size_t page = word * 64 + (size_t)__builtin_ctzll(bits);
			int result = visit(span, span->base + page * PB_PAGE, context);

			if (result)
				return result;
		}
	}
	return 0;
}
