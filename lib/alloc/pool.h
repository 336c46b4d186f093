/* SPDX-License-Identifier: MIT */
/* A scratch pool: one heap block, used as a stack whose entries may be freed in any order. */
#ifndef PB_ALLOC_POOL_H
#define PB_ALLOC_POOL_H

#include "alloc/block.h"

/* Freeing a block only clears its state. The next allocation pops the cleared ones off the top. */
struct pb_pool_entry {
	struct pb_state state;
	_Atomic(char *) start; /* rises with the index */
	char *end; /* a multiple of PB_MIN_ALIGNMENT */
};

/* One thread at a time allocates from it; any may free. */
struct pb_pool {
	struct pb_carving carving;
	char *base, *end;
	_Atomic(struct pb_pool_entry *) top; /* the last entry in use; publishes it */
	struct pb_pool_entry *limit; /* the last entry there is */
	size_t packed_below; /* longer blocks take whole cells */
	size_t cell_stride;
	unsigned int cell_shift;
	struct pb_list link; /* among the orphans */
	struct pb_deferred deferred;
	struct pb_pool_entry entries[]; /* the first is no block, and is never free */
};

static inline struct pb_pool *pb_pool_of(struct pb_carving *carving)
{
	return container_of(carving, struct pb_pool, carving);
}

static inline size_t pb_pool_size(const struct pb_pool *pool)
{
	return pool ? (size_t)(pool->end - pool->base) : 0;
}

static inline uint32_t pb_pool_index(const struct pb_pool *pool, const struct pb_pool_entry *entry)
{
	return (uint32_t)(entry - pool->entries);
}

static inline uint32_t pb_pool_top(struct pb_pool *pool)
{
	return pb_pool_index(pool, pb_acquire(&pool->top));
}

static inline uint32_t pb_pool_capacity(const struct pb_pool *pool)
{
	return pb_pool_index(pool, pool->limit);
}

/* The last entry that is still pending; the first of all if none is. */
static pb_inline struct pb_pool_entry *pb_pool_last(struct pb_pool *pool)
{
	struct pb_pool_entry *last = pb_load(&pool->top);

	while (!pb_acquire(&last->state.word))
		last--;
	return last;
}

/*
 * The room that a block takes. Whole cells make blocks start at the same few places round after
 * round, so their first lines and descriptors stay cached; a line more for each spreads those
 * places over the cache's sets.
 */
static pb_inline size_t pb_pool_stride(const struct pb_pool *pool, size_t length)
{
	if (unlikely(length < pool->packed_below))
		return pb_align_up(length, PB_MIN_ALIGNMENT);
	return (((length - 1) >> pool->cell_shift) + 1) * pool->cell_stride;
}

/* NULL if the block does not fit. */
static pb_inline void *pb_pool_alloc(struct pb_pool *pool, size_t alignment, size_t size)
{
	struct pb_pool_entry *last = pb_pool_last(pool), *entry = last + 1;
	size_t padding = alignment > PB_MIN_ALIGNMENT ? -(uintptr_t)last->end & (alignment - 1) : 0;
	size_t room = (size_t)(pool->end - last->end);
	size_t length = size + !size;
	char *start;

	if (unlikely(last == pool->limit || padding > room || length > room - padding))
		return NULL;
	start = last->end + padding;
	if (likely(((uintptr_t)start ^ (uintptr_t)pb_load(&last->start)) >= PB_PAGE))
		pb_store(&pb_page_at(start)->first_block, pb_pool_index(pool, entry));
	pb_store(&entry->start, start);
	entry->end = start + pb_min(pb_pool_stride(pool, length), room - padding);
	pb_block_begin(start, &entry->state, size, alignment);
	pb_publish(&pool->top, entry);
	return start;
}

/* The state of the block that starts at @ptr, on a pool's page; NULL if none starts there. */
static pb_inline struct pb_state *pb_pool_state(struct pb_page *page, const void *ptr)
{
	struct pb_carving *carving = pb_load(&page->carving);
	struct pb_pool *pool = pb_pool_of(carving);

	if (unlikely(!carving))
		return NULL;
	for (uint32_t i = pb_load(&page->first_block); i <= pb_pool_top(pool); i++) {
		const char *start = pb_load(&pool->entries[i].start);

		if (likely(start == ptr))
			return &pool->entries[i].state;
		if ((uintptr_t)start > (uintptr_t)ptr)
			break;
	}
	return NULL;
}

/* False if the block is not live, or has a note. Once its state is clear, the pool may be gone. */
static pb_inline bool pb_pool_free(struct pb_page *page, void *ptr)
{
	struct pb_state *state = pb_pool_state(page, ptr);
	uint64_t word = likely(state) ? pb_load(&state->word) : 0;

	if (unlikely((word & (PB_LIVE | PB_NOTED)) != PB_LIVE))
		return false;
	pb_debug_free(ptr, pb_word_size(word));
	return atomic_compare_exchange_strong(&state->word, &word, 0);
}

struct pb_pool_shape {
	size_t size; /* whole pages, and more than one */
	size_t capacity;
	unsigned int cell_shift;
};

/* NULL if memory is short. */
struct pb_pool *pb_pool_create(const struct pb_pool_shape *shape);
/* Frees a pool that nobody allocates from, and whose blocks are all free. */
void pb_pool_destroy(struct pb_pool *pool);

size_t pb_pool_overhead(const struct pb_pool *pool);
/* Counts the pending blocks, and adds their bytes to *@bytes. */
size_t pb_pool_pending(struct pb_pool *pool, size_t *bytes);

/* For the registry. @block has its heap set. */
bool pb_pool_find(struct pb_pool *pool, const char *ptr, struct pb_block *block);
int pb_pool_walk(struct pb_pool *pool, struct pb_block *block, pb_block_fn visit, void *context);

#endif
