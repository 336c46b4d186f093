/* SPDX-License-Identifier: MIT */
/* A thread's cache of one heap's free blocks, and its counts. All of it needs a section. */
#ifndef PB_ALLOC_HEAP_CACHE_H
#define PB_ALLOC_HEAP_CACHE_H

#include "alloc/heap/space.h"

#define PB_STACK_DEPTH 64
/* Longer tracts go straight to the heap's bins. */
#define PB_CACHED_LENGTH 256

/* Since the last fold. */
struct pb_counts {
	int64_t high; /* the most that the live bytes have risen */
	int64_t below; /* how far below that they are now */
	uint64_t allocations, frees;
};

struct pb_cache {
	struct pb_counts counts;
	uint32_t depths[PB_CLASSES + 1];
	size_t pages; /* in the cached tracts */
	size_t budget; /* the most of them */
	unsigned int slack; /* a cached tract serves if it is at most length >> slack too long */
	size_t cursor; /* the length that was evicted last */
	struct pinbuf_heap *heap;
	struct pb_arena *arena;
	struct pb_zone *zone;
	size_t folds;
	bool used; /* on a slow path, since the last sweep */
	uint64_t used_lengths[PB_CACHED_LENGTH / 64 + 2];
	struct pb_tract *tracts[PB_CACHED_LENGTH + 1]; /* a chain for each length */
	struct pb_slot stacks[PB_CLASSES + 1][PB_STACK_DEPTH];
};

/* The live bytes of all heaps, and the other counts of those that are gone. */
extern struct pb_totals pb_process_totals;

static inline void pb_count_resize(struct pb_counts *counts, int64_t change)
{
	counts->below -= change;
	if (unlikely(counts->below < 0)) {
		counts->high -= counts->below;
		counts->below = 0;
	}
}

static inline void pb_count_alloc(struct pb_counts *counts, size_t size)
{
	counts->allocations++;
	pb_count_resize(counts, (int64_t)size);
}

static inline void pb_count_free(struct pb_counts *counts, size_t size)
{
	counts->below += (int64_t)size;
	counts->frees++;
}

/* Moves @counts into the sums of @heap and of the process. */
void pb_counts_fold(struct pb_counts *counts, struct pinbuf_heap *heap);

/* A cached tract of @length, or a little more: many more hits, for little waste. */
static inline struct pb_tract *pb_cache_pop(struct pb_cache *cache, size_t length)
{
	const uint64_t *words = &cache->used_lengths[length / 64];
	uint64_t longer = words[0] >> length % 64 | words[1] << 1 << (63 - length % 64);
	struct pb_tract *tract;

	longer &= (2ULL << (length >> cache->slack)) - 1;
	if (!longer)
		return NULL;
	length += (size_t)__builtin_ctzll(longer);
	tract = cache->tracts[length];
	cache->tracts[length] = tract->next;
	cache->used_lengths[length / 64] &= ~((uint64_t)!tract->next << length % 64);
	cache->pages -= length;
	return tract;
}

static inline void pb_cache_push(struct pb_cache *cache, struct pb_tract *tract, size_t length)
{
	tract->next = cache->tracts[length];
	cache->tracts[length] = tract;
	cache->used_lengths[length / 64] |= 1ULL << length % 64;
	cache->pages += length;
}

/* Finds or makes the cache; NULL if there can be none. @self may be NULL. */
struct pb_cache *pb_cache_get(struct pb_thread *self, struct pinbuf_heap *heap);

/* Each makes room, if need be, by giving older blocks back to the heap. */
void pb_cache_give_slot(struct pb_cache *cache, unsigned int class, struct pb_slot slot);
void pb_cache_give_tract(struct pb_cache *cache, struct pb_tract *tract);

/* Gives every block back to the heap. */
void pb_cache_flush(struct pb_cache *cache);
/* Flushes every thread's cache of @heap. The threads are paused. */
void pb_cache_flush_all(struct pinbuf_heap *heap);
/* Now and then, frees the caches of the threads that have gone idle. True if it has. Hold no lock. */
bool pb_cache_sweep(struct pinbuf_heap *heap);
/* Flushes and frees a thread's cache of a heap, if it has one. */
void pb_cache_destroy(struct pb_thread *thread, struct pinbuf_heap *heap);

#endif
