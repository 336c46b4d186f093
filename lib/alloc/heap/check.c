// SPDX-License-Identifier: MIT
/* The heaps' invariants, each as a sentence and its test. */
#include "alloc/heap/cache.h"

struct audit {
	const char *broken;
	size_t free_tracts, taken_pages, open_bytes, idle_bytes, aside_units;
	uint64_t held;
};

static bool holds(struct audit *audit, bool condition, const char *rule)
{
	if (!condition && !audit->broken)
		audit->broken = rule;
	return condition;
}

static void check_slab(struct audit *audit, const struct pb_slab *slab,
		       const struct pb_tract *tract)
{
	uint64_t unused = slab->vacant;

	holds(audit, slab->tract == tract && tract->length == pb_slab_length(slab->class),
	      "a slab's record matches its tract");
	holds(audit, pb_list_empty(&slab->link) != (pb_tract_is_open(tract) && slab->vacant),
	      "a slab is listed exactly while it can give a block");
	holds(audit, (unsigned int)__builtin_popcountll(unused) < pb_class_slots(slab->class),
	      "an empty slab is given back");
	for (; unused; unused &= unused - 1)
		holds(audit, !slab->states[__builtin_ctzll(unused)].word,
		      "a free slot is not live");
}

static void check_tract(struct audit *audit, const struct pb_tract *tract)
{
	size_t page = pb_tract_page(tract);
	bool taken = tract->status == PB_TRACT_TAKEN;
	uint64_t entry = pb_entry_at(tract->base);

	holds(audit,
	      !!entry == taken && (tract->pages->starts[page / 64] >> page % 64 & 1) == taken,
	      "only a taken tract has an entry and a start");
	holds(audit, pb_word_size(tract->state.word) <= (taken ? tract->length * PB_PAGE : 0),
	      "a block fits its tract");
	holds(audit, !taken || pb_tract_is_open(tract) || pb_entry_cache(entry) == PB_NO_CACHE,
	      "blocks that are retired or set aside bypass the caches");
	for (size_t at = page; !taken && tract->pages->bins && at < page + tract->length;
	     at = pb_align_up(at + 1, PB_UNIT_PAGES))
		holds(audit,
		      !tract->pages->units[at / PB_UNIT_PAGES].last ==
			      (tract->status == PB_TRACT_FREE),
		      "just the free pages of open units are in the bins");
	if (pb_use_is_slab(pb_entry_use(entry)))
		check_slab(audit, pb_entry_record(entry), tract);
	if (tract->status != PB_TRACT_FREE)
		return;
	holds(audit, !tract->after || tract->after->status != PB_TRACT_FREE,
	      "free neighbours are merged");
	audit->free_tracts++;
}

static void check_span(struct audit *audit, const struct pb_span *span)
{
	const struct pb_pages *pages = &span->pages;
	size_t taken = 0, page = 0;

	for (struct pb_tract *at = pages->tracts; at && !audit->broken; at = at->after) {
		if (holds(audit,
			  at->base == pages->base + page * PB_PAGE &&
				  (!at->after || at->after->before == at),
			  "each tract starts where the last one ends"))
			check_tract(audit, at);
		taken += at->status == PB_TRACT_TAKEN ? at->length : 0;
		page += at->length;
	}
	holds(audit, page == pages->count && taken == pages->taken, "a span counts its pages");
	audit->held += span->charged;
	audit->taken_pages += pages->taken;
	audit->open_bytes += pages->bins ? page * PB_PAGE : 0;
	audit->idle_bytes += pages->bins && !taken && !span->reserved ? page * PB_PAGE : 0;
	audit->aside_units += pages->bins ? pages->aside : 0;
	holds(audit, !pages->bins || pages->bins == &span->zone->bins,
	      "a span fills its zone's bins");
}

/* Takes from the sums what the spans have added. */
static void check_zone(struct audit *audit, const struct pb_zone *zone)
{
	const struct pb_bins *bins = &zone->bins;

	for (size_t bin = 0; bin < PB_BINS; bin++) {
		const struct pb_tract *prev = NULL, *at = bins->first[bin];

		holds(audit, (bins->used_bins[bin / 64] >> bin % 64 & 1) == !!at,
		      "the bitmap shows the bins in use");
		for (; at && !audit->broken; prev = at, at = at->next, audit->free_tracts--)
			holds(audit, pb_bin_of(at->length) == bin && at->prev == prev,
			      "a free tract is linked into the bin of its length");
	}
	audit->taken_pages -= zone->taken_pages;
	audit->idle_bytes -= zone->idle_bytes;
	holds(audit, zone->idle_bytes <= zone->idle_bound, "the bound on idle bytes is one");
}

static void check_cache(struct audit *audit, const struct pb_cache *cache)
{
	size_t pages = 0;

	for (unsigned int i = 1; i <= PB_CLASSES; i++)
		for (uint32_t depth = 0; depth < cache->depths[i]; depth++)
			holds(audit, !cache->stacks[i][depth].state->word,
			      "a cached slot is not live");
	for (size_t length = 1; length <= PB_CACHED_LENGTH; length++)
		for (struct pb_tract *at = cache->tracts[length]; at && pages <= cache->pages;
		     at = at->next, pages += length)
			holds(audit,
			      at->length == length && !at->state.word && pb_tract_is_open(at),
			      "a cached tract has its chain's length, and nobody uses it");
	holds(audit, pages == cache->pages, "a cache counts its pages");
}

const char *pb_broken_invariant(void)
{
	struct pinbuf_heap *heap;

	pb_for_each_heap(heap) {
		struct audit audit = { 0 };
		struct pb_thread *thread;
		struct pb_span *span;
		struct pb_zone *zone;

		pb_list_for_each(span, &heap->spans, link)
			check_span(&audit, span);
		pb_for_each_zone(zone, heap)
			check_zone(&audit, zone);
		holds(&audit, !audit.free_tracts, "the bins hold every free tract, and no other");
		pb_list_for_each(thread, &pb_threads, link)
			if (thread->caches[heap->id])
				check_cache(&audit, thread->caches[heap->id]);
		holds(&audit,
		      !audit.taken_pages && !audit.idle_bytes &&
			      audit.open_bytes == heap->open_bytes &&
			      audit.aside_units == heap->aside_units &&
			      audit.held == heap->holdings.held,
		      "a heap's sums are those of its spans");
		if (audit.broken)
			return audit.broken;
	}
	return NULL;
}
