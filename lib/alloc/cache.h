/* SPDX-License-Identifier: MIT */
/* A thread's cache of one heap's free blocks, and its counts. All of it needs a section. */
#ifndef PB_ALLOC_CACHE_H
#define PB_ALLOC_CACHE_H

#include "alloc/slab.h"
#include "alloc/thread.h"

#define PB_STACK_DEPTH 32
/* Longer extents go straight to the heap's bins. */
#define PB_CACHED_PAGES 511

struct pb_counts {
	int64_t live; /* the change since the last fold */
	int64_t high; /* the most that has been */
	uint64_t allocations, frees;
};

struct pb_cache {
	struct pb_counts counts;
	uint32_t depths[PB_CLASSES + 1];
	size_t pages; /* in the cached extents */
	size_t budget; /* the most of them */
	size_t cursor; /* the length that was evicted last */
	struct pinbuf_heap *heap;
	uint64_t used_lengths[(PB_CACHED_PAGES + 1) / 64 + 1];
	char *extents[PB_CACHED_PAGES + 1]; /* a chain for each length */
	struct pb_slot stacks[PB_CLASSES + 1][PB_STACK_DEPTH];
};

static inline void pb_count_resize(struct pb_counts *counts, int64_t change)
{
	counts->live += change;
	if (unlikely(counts->live > counts->high))
		counts->high = counts->live;
}

static inline void pb_count_alloc(struct pb_counts *counts, size_t size)
{
	pb_count_resize(counts, (int64_t)size);
	counts->allocations++;
}

static inline void pb_count_free(struct pb_counts *counts, size_t size)
{
	counts->live -= (int64_t)size;
	counts->frees++;
}

/* A cached extent of @pages, or up to an eighth more: many more hits, for little waste. */
static inline char *pb_cache_pop_extent(struct pb_cache *cache, size_t pages)
{
	const uint64_t *words = &cache->used_lengths[pages / 64];
	uint64_t longer = words[0] >> pages % 64 | words[1] << 1 << (63 - pages % 64);
	char *extent, *next;

	longer &= (2ULL << pages / 8) - 1;
	if (!longer)
		return NULL;
	pages += (size_t)__builtin_ctzll(longer);
	extent = cache->extents[pages];
	next = pb_load(&pb_page_at(extent)->next);
	cache->extents[pages] = next;
	cache->used_lengths[pages / 64] &= ~((uint64_t)!next << pages % 64);
	cache->pages -= pages;
	return extent;
}

static inline void pb_cache_push_extent(struct pb_cache *cache, char *extent, struct pb_page *page,
					size_t pages)
{
	pb_store(&page->next, cache->extents[pages]);
	cache->extents[pages] = extent;
	cache->used_lengths[pages / 64] |= 1ULL << pages % 64;
	cache->pages += pages;
}

/* Finds or makes the cache; NULL if there can be none. @self may be NULL. */
struct pb_cache *pb_cache_get(struct pb_thread *self, struct pinbuf_heap *heap);

/* These work with a NULL @cache too. They fail only if the heap must grow. */
bool pb_cache_take_small(struct pb_cache *cache, struct pinbuf_heap *heap, unsigned int arena,
			 unsigned int class, struct pb_slot *slot);
char *pb_cache_take_extent(struct pb_cache *cache, struct pinbuf_heap *heap, size_t pages,
			   size_t alignment);
void pb_cache_give_small(struct pb_cache *cache, unsigned int class, struct pb_slot slot);
void pb_cache_give_extent(struct pb_cache *cache, char *extent);

/* Returns every block to the heap. */
void pb_cache_flush(struct pb_cache *cache);
/* Flushes and frees a thread's cache of a heap, if it has one. */
void pb_cache_destroy(struct pb_thread *thread, unsigned int id);
/* Flushes every thread's cache of @heap. The threads are paused. */
void pb_cache_flush_all(struct pinbuf_heap *heap);

#endif
