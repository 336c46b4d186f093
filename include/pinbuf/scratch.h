/* SPDX-License-Identifier: MIT */
/* Scratch pools, for short-lived blocks in hot loops. */
#ifndef PINBUF_SCRATCH_H
#define PINBUF_SCRATCH_H

#include <pinbuf/base.h>

PINBUF_BEGIN_DECLS

/**
 * pinbuf_scratch_alloc() - allocate a short-lived block from this thread's pool
 * @alignment: as for pinbuf_aligned_alloc()
 * @size: its bytes
 *
 * A pool passes what does not fit to the heap, and grows to its peak demand once all its blocks
 * are free. From then on it only moves a pointer. Free blocks with pinbuf_free(), in any order and
 * from any thread; room is reused when all later blocks are free too.
 *
 * Return: as pinbuf_aligned_alloc().
 */
void *pinbuf_scratch_alloc(size_t alignment, size_t size);

/**
 * pinbuf_scratch_alloc_keyed() - allocate from the pool of a key, which threads share
 * @key: any value, such as the address of the call site; NULL means this thread's pool
 * @alignment: as for pinbuf_aligned_alloc()
 * @size: its bytes
 *
 * Return: as pinbuf_aligned_alloc().
 */
void *pinbuf_scratch_alloc_keyed(const void *key, size_t alignment, size_t size);

/**
 * pinbuf_scratch_release() - return all pools to the heap, and forget their demand
 *
 * Pending blocks stay valid. Their pools go back at the first trim, release or growth of a pool
 * after they are freed.
 */
void pinbuf_scratch_release(void);

/**
 * struct pinbuf_scratch_stats - all scratch pools together
 * @struct_size: sizeof(struct pinbuf_scratch_stats)
 * @pool_bytes: the size of the pools
 * @outside_bytes: the bytes that the heap has served in their place, since the start
 * @overhead_bytes: the pools' metadata, in ordinary memory
 * @pending_blocks: blocks not yet freed, inside the pools and outside
 * @grows: the times that a pool grew
 * @pools: the pools that hold memory
 */
struct pinbuf_scratch_stats {
	size_t struct_size;
	uint64_t pool_bytes;
	uint64_t outside_bytes;
	uint64_t overhead_bytes;
	uint64_t pending_blocks;
	uint64_t grows;
	uint64_t pools;
};

/**
 * pinbuf_get_scratch_stats() - read the statistics of the scratch pools
 * @stats: receives them
 *
 * Return: 0, or -EINVAL.
 */
int pinbuf_get_scratch_stats(struct pinbuf_scratch_stats *stats);

PINBUF_END_DECLS

#endif
