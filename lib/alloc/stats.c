// SPDX-License-Identifier: MIT
/* Statistics of heaps. */
#include "alloc/span.h"
#include "alloc/stats.h"
#include "base/sized.h"

/* The live bytes of all heaps, and the other counts of those that are gone. */
static struct pb_tally process;

static void add_live(struct pb_tally *tally, const struct pb_counts *counts)
{
	int64_t high = atomic_fetch_add(&tally->live, counts->live) + counts->high;
	int64_t peak = pb_load(&tally->peak_live);

	while (high > peak && !atomic_compare_exchange_weak(&tally->peak_live, &peak, high))
		;
}

void pb_counts_fold(struct pb_counts *counts, struct pinbuf_heap *heap)
{
	add_live(&heap->tally, counts);
	add_live(&process, counts);
	heap->tally.allocations += counts->allocations;
	heap->tally.frees += counts->frees;
	*counts = (struct pb_counts){ 0 };
}

void pb_stats_close(struct pinbuf_heap *heap)
{
	process.allocations += atomic_exchange(&heap->tally.allocations, 0);
	process.frees += atomic_exchange(&heap->tally.frees, 0);
	process.failures += atomic_exchange(&heap->tally.failures, 0);
	heap->tally.peak_live = 0;
	heap->holdings.peak_held = 0;
}

static void add_counts(struct pinbuf_stats *stats, const struct pb_tally *tally)
{
	stats->allocations += tally->allocations;
	stats->frees += tally->frees;
	stats->failures += tally->failures;
}

static void add_heap(struct pinbuf_stats *stats, struct pinbuf_heap *heap)
{
	struct pb_thread *thread;
	struct pb_span *span;

	pb_list_for_each(thread, &pb_threads, link)
		if (thread->caches[heap->id])
			pb_counts_fold(&thread->caches[heap->id]->counts, heap);
	add_counts(stats, &heap->tally);

	stats->metadata_bytes += sizeof(*heap) + heap->caches * sizeof(struct pb_cache);
	pb_list_for_each(span, &heap->spans, link) {
		stats->regions++;
		stats->metadata_bytes += pb_span_overhead(span);
		if (!span->dedicated && !span->used_pages)
			stats->idle_bytes += span->charged;
	}
}

void pb_stats_read(struct pinbuf_heap *heap, struct pinbuf_stats *stats)
{
	const struct pb_holdings *holdings = heap ? &heap->holdings : &pb_holdings;
	const struct pb_tally *tally = heap ? &heap->tally : &process;

	*stats = (struct pinbuf_stats){ .struct_size = sizeof(*stats) };
	for (unsigned int id = 0; id < pb_heap_count; id++)
		if (!heap || pb_heaps[id] == heap)
			add_heap(stats, pb_heaps[id]);
	if (!heap)
		add_counts(stats, &process);

	stats->held_bytes = holdings->held;
	stats->peak_held_bytes = holdings->peak_held;
	stats->live_bytes = (uint64_t)tally->live;
	stats->live_blocks = stats->allocations - stats->frees;
	/* The threads' peaks need not have come at one time. */
	stats->peak_live_bytes = (uint64_t)tally->peak_live;
	if (stats->peak_live_bytes > stats->peak_held_bytes)
		stats->peak_live_bytes = stats->peak_held_bytes;
}

int pinbuf_get_stats(struct pinbuf_heap *heap, struct pinbuf_stats *stats)
{
	struct pinbuf_stats ours;

	pb_pause_threads();
	pb_stats_read(heap, &ours);
	pb_resume_threads();
	return pb_sized_out(stats, &ours, "pinbuf_stats");
}
