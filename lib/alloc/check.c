// SPDX-License-Identifier: MIT
/* The heaps' invariants, each as a sentence and its test. */
#include "alloc/cache.h"
#include "alloc/check.h"
#include "alloc/extent.h"

struct audit {
	const char *broken;
	size_t free_extents, used_pages, open_bytes, idle_bytes;
	uint64_t held;
};

static bool holds(struct audit *audit, bool condition, const char *rule)
{
	if (!condition && !audit->broken)
		audit->broken = rule;
	return condition;
}

static void check_slab(struct audit *audit, const char *extent, size_t pages)
{
	struct pb_page *first = pb_page_at(extent);
	struct pb_slab *slab = pb_slab_of(pb_load(&first->carving));
	unsigned int use = pb_load(&first->use);
	bool open = pb_load(&first->cache) != PB_NO_CACHE;

	holds(audit,
	      pb_load(&slab->base) == extent && pb_load(&slab->class) == use &&
		      pages == pb_slab_pages(use),
	      "a slab's record matches its extent");
	holds(audit, pb_list_empty(&slab->link) != (open && slab->vacant),
	      "a slab is listed exactly while it can give a block");
	holds(audit, (unsigned int)__builtin_popcountll(slab->vacant) < pb_class_slots(use),
	      "an empty slab is given back");
	for (uint64_t bits = slab->vacant; bits; bits &= bits - 1)
		holds(audit, !pb_load(&slab->states[__builtin_ctzll(bits)].word),
		      "a vacant slot is not live");
}

struct tiling {
	struct audit *audit;
	char *at; /* the end of the last extent in use */
	size_t used_pages;
};

static void check_gap(struct tiling *tiling, const struct pb_span *span, const char *end)
{
	struct pb_page *first, *last;
	size_t pages = (size_t)(end - tiling->at) / PB_PAGE;

	if (!holds(tiling->audit, tiling->at <= end, "extents do not overlap") || !pages ||
	    pb_load(&span->retired))
		return;
	first = pb_page_at(tiling->at);
	last = pb_page_at(end - PB_PAGE);
	holds(tiling->audit,
	      pb_load(&first->use) == PB_USE_FREE && pb_load(&first->length) == pages &&
		      pb_load(&last->use) == PB_USE_FREE && pb_load(&last->length) == pages,
	      "what lies between extents in use is one free extent, tagged at both ends");
	tiling->audit->free_extents++;
}

static int check_extent(struct pb_span *span, char *extent, void *context)
{
	struct pb_page *page = pb_page_at(extent);
	uint64_t word = pb_load(&page->state.word);
	size_t pages = pb_load(&page->length);
	struct tiling *tiling = context;

	check_gap(tiling, span, extent);
	holds(tiling->audit,
	      pb_load(&page->cache) == (pb_load(&span->retired) ? PB_NO_CACHE : span->heap->id),
	      "only the blocks of a retired span bypass their heap's caches");
	holds(tiling->audit, pb_word_size(word) <= pages * PB_PAGE, "a block fits its extent");
	if (pb_use_is_slab(pb_load(&page->use)))
		check_slab(tiling->audit, extent, pages);
	tiling->at = extent + pages * PB_PAGE;
	tiling->used_pages += pages;
	return 0;
}

static void check_span(struct audit *audit, struct pb_span *span)
{
	struct tiling tiling = { audit, span->base, 0 };

	audit->held += span->charged;
	if (span->dedicated)
		return;
	pb_extents_in_use(span, check_extent, &tiling);
	check_gap(&tiling, span, span->end);
	holds(audit, tiling.used_pages == span->used_pages, "a span counts its pages in use");

	audit->used_pages += span->used_pages;
	if (pb_load(&span->retired))
		return;
	audit->open_bytes += pb_span_size(span);
	if (!span->used_pages && !span->reserved)
		audit->idle_bytes += pb_span_size(span);
}

static void check_bins(struct audit *audit, const struct pinbuf_heap *heap)
{
	size_t count = 0;

	for (size_t bin = 0; bin < PB_BINS; bin++) {
		const char *prev = NULL;

		holds(audit, (heap->used_bins[bin / 64] >> bin % 64 & 1) == !!heap->bins[bin],
		      "the bitmap shows the bins in use");
		for (char *extent = heap->bins[bin]; extent && !audit->broken; count++) {
			struct pb_page *page = pb_page_at(extent);

			holds(audit,
			      pb_bin_of(pb_load(&page->length)) == bin &&
				      pb_load(&page->prev) == prev,
			      "a free extent is linked into the bin of its length");
			prev = extent;
			extent = pb_load(&page->next);
		}
	}
	holds(audit, count == audit->free_extents, "the bins hold every free extent, and no other");
}

static void check_cache(struct audit *audit, const struct pb_cache *cache)
{
	size_t pages = 0;

	for (unsigned int i = 1; i <= PB_CLASSES; i++)
		for (uint32_t depth = 0; depth < cache->depths[i]; depth++)
			holds(audit, !pb_load(&cache->stacks[i][depth].state->word),
			      "a cached slot is not live");
	for (size_t length = 1; length <= PB_CACHED_PAGES; length++) {
		for (char *extent = cache->extents[length]; extent && pages <= cache->pages;
		     pages += length) {
			struct pb_page *page = pb_page_at(extent);

			holds(audit,
			      pb_load(&page->length) == length && !pb_load(&page->state.word),
			      "a cached extent has its chain's length, and is not live");
			extent = pb_load(&page->next);
		}
	}
	holds(audit, pages == cache->pages, "a cache counts its pages");
}

static const char *check_heap(struct pinbuf_heap *heap)
{
	struct audit audit = { 0 };
	struct pb_thread *thread;
	struct pb_span *span;

	pb_list_for_each(span, &heap->spans, link)
		check_span(&audit, span);
	check_bins(&audit, heap);
	pb_list_for_each(thread, &pb_threads, link)
		if (thread->caches[heap->id])
			check_cache(&audit, thread->caches[heap->id]);
	holds(&audit,
	      audit.used_pages == pb_load(&heap->used_pages) &&
		      audit.open_bytes == heap->open_bytes &&
		      audit.idle_bytes == heap->idle_bytes && audit.held == heap->holdings.held,
	      "a heap's sums are those of its spans");
	return audit.broken;
}

const char *pb_broken_invariant(void)
{
	const char *broken = NULL;

	for (unsigned int id = 0; id < pb_heap_count && !broken; id++)
		if (pb_heaps[id]->users)
			broken = check_heap(pb_heaps[id]);
	return broken;
}
