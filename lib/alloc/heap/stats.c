// SPDX-License-Identifier: MIT
/* Statistics of heaps. */
#include "alloc/heap/cache.h"
#include "alloc/heap/span.h"
#include "base/sized.h"

static void add_counts(struct pinbuf_stats *stats, const struct pb_totals *totals)
{
	stats->allocations += totals->allocations;
	stats->frees += totals->frees;
	stats->failures += totals->failures;
}

static void add_heap(struct pinbuf_stats *stats, struct pinbuf_heap *heap)
{
	struct pb_thread *thread;
	struct pb_span *span;
	struct pb_zone *zone;

	pb_list_for_each(thread, &pb_threads, link)
		if (thread->caches[heap->id])
			pb_counts_fold(&thread->caches[heap->id]->counts, heap);
	add_counts(stats, &heap->totals);

	stats->metadata_bytes += sizeof(*heap) + heap->caches * sizeof(struct pb_cache);
	pb_for_each_zone(zone, heap)
		stats->metadata_bytes += zone->number ? sizeof(*zone) : 0;
	pb_list_for_each(span, &heap->spans, link) {
		stats->regions++;
		stats->metadata_bytes +=
			sizeof(*span) + sizeof(*span->region) + pb_pages_overhead(&span->pages);
		if (span->pages.count && !span->pages.taken)
			stats->idle_bytes += span->charged;
	}
}

void pb_stats_read(struct pinbuf_heap *heap, struct pinbuf_stats *stats)
{
	const struct pb_holdings *holdings = heap ? &heap->holdings : &pb_holdings;
	const struct pb_totals *totals = heap ? &heap->totals : &pb_process_totals;

	*stats = (struct pinbuf_stats){ .struct_size = sizeof(*stats) };
	if (heap) {
		add_heap(stats, heap);
	} else {
		pb_for_each_heap(heap)
			add_heap(stats, heap);
		add_counts(stats, totals);
	}
	stats->held_bytes = holdings->held;
	stats->peak_held_bytes = holdings->peak_held;
	stats->live_bytes = (uint64_t)totals->live;
	stats->live_blocks = stats->allocations - stats->frees;
	/* The threads' peaks need not have come at one time. */
	stats->peak_live_bytes = (uint64_t)totals->peak_live;
	if (stats->peak_live_bytes > stats->peak_held_bytes)
		stats->peak_live_bytes = stats->peak_held_bytes;
}

int pinbuf_get_stats(struct pinbuf_heap *heap, struct pinbuf_stats *stats)
{
	struct pinbuf_stats ours;

	pb_pause_threads();
	pb_stats_read(heap, &ours);
	pb_check_heaps();
	pb_resume_threads();
	return pb_sized_out(stats, &ours, "pinbuf_stats");
}
