/* SPDX-License-Identifier: MIT */
/* A pool: a tract that is used as a stack, whose blocks may be freed in any order. */
#ifndef PB_ALLOC_PAGES_POOL_H
#define PB_ALLOC_PAGES_POOL_H

#include "alloc/pages/tract.h"
#include "base/list.h"
#include "registry/debug.h"

/* Freeing a block only clears its state. The next allocation pops the cleared ones off the top. */
struct pb_pool_block {
	struct pb_state state;
	_Atomic(char *) start; /* rises with the index */
	char *end; /* a multiple of PB_MIN_ALIGNMENT */
};

/* One thread at a time allocates from it; any may free. */
struct pb_pool {
	char *base, *end;
	_Atomic(struct pb_pool_block *) top; /* the last block in use; publishes it */
	struct pb_pool_block *limit; /* the last there is room for */
	_Atomic(uint32_t) *firsts; /* for each page, the first block that starts on it */
	size_t packed_below; /* longer blocks take whole cells */
	size_t cell_stride;
	unsigned int cell_shift;
	struct pb_tract *tract;
	size_t overhead; /* the bytes of this struct and its arrays */
	struct pb_list link; /* for its user */
	struct pb_deferred deferred;
	struct pb_pool_block blocks[]; /* the first is no block, and is never free */
};

static inline size_t pb_pool_size(const struct pb_pool *pool)
{
	return pool ? (size_t)(pool->end - pool->base) : 0;
}

static inline uint32_t pb_pool_index(const struct pb_pool *pool, const struct pb_pool_block *block)
{
	return (uint32_t)(block - pool->blocks);
}

static inline uint32_t pb_pool_capacity(const struct pb_pool *pool)
{
	return pb_pool_index(pool, pool->limit);
}

/* The last block that is still pending; the first of all if none is. */
static pb_inline struct pb_pool_block *pb_pool_last(struct pb_pool *pool)
{
	struct pb_pool_block *last = pb_load(&pool->top);

	while (!pb_acquire(&last->state.word))
		last--;
	return last;
}

/*
 * The room that a block takes. Whole cells make blocks start at the same few places round after
 * round, so their first lines and entries stay cached; a line more for each spreads those places
 * over the cache's sets.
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
	struct pb_pool_block *last = pb_pool_last(pool), *block = last + 1;
	size_t padding = alignment > PB_MIN_ALIGNMENT ? -(uintptr_t)last->end & (alignment - 1) : 0;
	size_t room = (size_t)(pool->end - last->end);
	size_t length = size + !size;
	char *start;

	if (unlikely(last == pool->limit || padding > room || length > room - padding))
		return NULL;
	start = last->end + padding;
	if (likely(((uintptr_t)start ^ (uintptr_t)pb_load(&last->start)) >= PB_PAGE))
		pb_store(&pool->firsts[(size_t)(start - pool->base) / PB_PAGE],
			 pb_pool_index(pool, block));
	pb_store(&block->start, start);
	block->end = start + pb_min(pb_pool_stride(pool, length), room - padding);
	pb_block_begin(start, &block->state, size, alignment);
	pb_publish(&pool->top, block);
	return start;
}

/* The state of the block that starts at @ptr, which is in the pool; NULL if none starts there. */
static pb_inline struct pb_state *pb_pool_state(struct pb_pool *pool, const void *ptr)
{
	uint32_t first = pb_load(&pool->firsts[(size_t)((const char *)ptr - pool->base) / PB_PAGE]);
	const struct pb_pool_block *top = pb_acquire(&pool->top);

	for (struct pb_pool_block *block = &pool->blocks[first]; block <= top; block++) {
		const char *start = pb_load(&block->start);

		if (likely(start == ptr))
			return &block->state;
		if ((uintptr_t)start > (uintptr_t)ptr)
			break;
	}
	return NULL;
}

struct pb_pool_shape {
	size_t size; /* whole pages, and more than one */
	size_t capacity;
	unsigned int cell_shift;
};

/* The metadata for a pool in the live block at @base, which is a tract; or NULL. */
struct pb_pool *pb_pool_make(char *base, const struct pb_pool_shape *shape);
/* Turns it into the pool, and the empty pool into a freed block. Not beside pb_pages_bar(). */
void pb_pool_open(struct pb_pool *pool);
void pb_pool_close(struct pb_pool *pool);
/* Frees the metadata. If the pool was ever open, sections have been outwaited since. */
void pb_pool_free(struct pb_pool *pool);

/* Counts the pending blocks, and adds their bytes to *@bytes. */
size_t pb_pool_pending(struct pb_pool *pool, size_t *bytes);

/* For the registry. @block has its heap set. */
bool pb_pool_find(struct pb_pool *pool, const char *ptr, struct pb_block *block);
int pb_pool_walk(struct pb_pool *pool, struct pb_block *block, pb_block_fn visit, void *context);

#endif
