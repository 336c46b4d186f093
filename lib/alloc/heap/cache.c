// SPDX-License-Identifier: MIT
/* Making and emptying the threads' caches. */
#include <stdlib.h>
#include <string.h>

#include "alloc/heap/cache.h"

/* Together, the caches may hold this share of the heap. */
#define BUDGET_SHARE 48
/* A thread empties its own before the heap grows, so a lone cache costs less. */
#define LONE_BUDGET_SHARE 16
#define LEAST_TOTAL (2 * PB_MIB / PB_PAGE)
#define LEAST_BUDGET (128 * PB_KIB / PB_PAGE)
#define MOST_BUDGET (64 * PB_MIB / PB_PAGE)
/* A new cache or region pays for pausing so many threads. */
#define THREADS_PER_CREDIT 128

struct pb_totals pb_process_totals;

static void add_live(struct pb_totals *totals, const struct pb_counts *counts)
{
	int64_t high = atomic_fetch_add(&totals->live, counts->high - counts->below) + counts->high;
	int64_t peak = pb_load(&totals->peak_live);

	while (high > peak && !atomic_compare_exchange_weak(&totals->peak_live, &peak, high))
		;
}

void pb_counts_fold(struct pb_counts *counts, struct pinbuf_heap *heap)
{
	add_live(&heap->totals, counts);
	add_live(&pb_process_totals, counts);
	heap->totals.allocations += counts->allocations;
	heap->totals.frees += counts->frees;
	*counts = (struct pb_counts){ 0 };
}

static void set_budget(struct pb_cache *cache)
{
	const struct pinbuf_heap *heap = cache->heap;
	size_t caches = pb_load(&heap->caches), pages = pb_load(&heap->open_bytes) / PB_PAGE;
	size_t share = pages / (LONE_BUDGET_SHARE + BUDGET_SHARE * (caches - 1));

	cache->budget =
		pb_min(pb_max(share, pb_max(LEAST_TOTAL / caches, LEAST_BUDGET)), MOST_BUDGET);
	/* Several zones fit blocks less well than one, which closer fits here make up for. */
	cache->slack = caches > 1 ? 4 : 3;
}

struct pb_cache *pb_cache_get(struct pb_thread *self, struct pinbuf_heap *heap)
{
	struct pb_cache *cache = self ? self->caches[heap->id] : NULL;

	if (likely(cache))
		cache->used = true;
	if (likely(cache) || !self || heap->destroyed)
		return cache;
	cache = calloc(1, sizeof(*cache));
	if (!cache)
		return NULL;
	cache->heap = heap;
	cache->arena = &heap->arenas[self->number % pb_arena_count];
	cache->zone = pb_zone_for(heap, self);
	cache->used = true;
	heap->sweep_credit++;
	heap->caches++;
	set_budget(cache);
	self->caches[heap->id] = cache;
	return cache;
}

void pb_cache_give_slot(struct pb_cache *cache, unsigned int class, struct pb_slot slot)
{
	struct pb_slot *stack = cache->stacks[class];
	const uint32_t half = PB_STACK_DEPTH / 2;

	if (cache->depths[class] == PB_STACK_DEPTH) {
		pb_arena_give(stack, half);
		memcpy(stack, stack + half, half * sizeof(*stack));
		cache->depths[class] = half;
	}
	stack[cache->depths[class]++] = slot;
}

/* The next cached length after the cursor, going round. There is one. */
static size_t next_length(const struct pb_cache *cache)
{
	size_t at = cache->cursor + 1;

	for (;;) {
		uint64_t lengths = cache->used_lengths[at / 64] >> at % 64;

		if (lengths)
			return at + (size_t)__builtin_ctzll(lengths);
		at = at > PB_CACHED_LENGTH ? 0 : pb_align_up(at + 1, 64);
	}
}

/*
 * Gives back @chain, and all but @keep pages. It takes from each length in turn, so that those in
 * demand keep some and the others run dry.
 */
static void evict(struct pb_cache *cache, size_t keep, struct pb_tract *chain)
{
	while (cache->pages > keep) {
		struct pb_tract *tract;

		cache->cursor = next_length(cache);
		tract = pb_cache_pop(cache, cache->cursor);
		tract->next = chain;
		chain = tract;
	}
	if (chain)
		pb_space_give(cache->heap, chain);
}

void pb_cache_give_tract(struct pb_cache *cache, struct pb_tract *tract)
{
	size_t length = pb_load(&tract->length);

	tract->next = NULL;
	if (length <= PB_CACHED_LENGTH) {
		pb_cache_push(cache, tract, length);
		tract = NULL;
	}
	set_budget(cache);
	evict(cache, cache->budget - (cache->pages > cache->budget ? cache->budget / 16 : 0),
	      tract);
}

void pb_cache_flush(struct pb_cache *cache)
{
	for (unsigned int i = 1; i <= PB_CLASSES; i++) {
		pb_arena_give(cache->stacks[i], cache->depths[i]);
		cache->depths[i] = 0;
	}
	evict(cache, 0, NULL);
	pb_counts_fold(&cache->counts, cache->heap);
}

void pb_cache_flush_all(struct pinbuf_heap *heap)
{
	struct pb_thread *thread;

	pb_list_for_each(thread, &pb_threads, link)
		if (thread->caches[heap->id])
			pb_cache_flush(thread->caches[heap->id]);
}

void pb_cache_destroy(struct pb_thread *thread, struct pinbuf_heap *heap)
{
	struct pb_cache *cache = thread->caches[heap->id];

	if (!cache)
		return;
	pb_cache_flush(cache);
	heap->caches--;
	thread->caches[heap->id] = NULL;
	free(cache);
}

bool pb_cache_sweep(struct pinbuf_heap *heap)
{
	struct pb_thread *thread;
	bool any = false;

	if (heap->caches < 2 || ++heap->sweep_credit < pb_thread_count / THREADS_PER_CREDIT)
		return false;
	heap->sweep_credit = 0;
	pb_pause_threads();
	pb_list_for_each(thread, &pb_threads, link) {
		struct pb_cache *cache = thread->caches[heap->id];

		if (cache && cache->used) {
			cache->used = false;
		} else if (cache) {
			pb_cache_destroy(thread, heap);
			any = true;
		}
	}
	heap->chances += any;
	pb_resume_threads();
	return any;
}
