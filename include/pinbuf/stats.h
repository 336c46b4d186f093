/* SPDX-License-Identifier: MIT */
/* Statistics of one heap, or of all. */
#ifndef PINBUF_STATS_H
#define PINBUF_STATS_H

#include <pinbuf/base.h>

PINBUF_BEGIN_DECLS

/**
 * struct pinbuf_stats - what heaps hold and have done
 * @struct_size: sizeof(struct pinbuf_stats)
 * @live_bytes: the sizes asked for by live blocks; a scratch pool counts as one block
 * @peak_live_bytes: the most that was; exact for one thread on one heap, else near it
 * @held_bytes: the size of all regions
 * @peak_held_bytes: the most that was
 * @idle_bytes: the part of @held_bytes in empty regions
 * @metadata_bytes: what describes the regions and blocks, in ordinary memory
 * @live_blocks: blocks not yet freed
 * @regions: regions held
 * @allocations: blocks handed out, since the start
 * @frees: blocks taken back
 * @failures: allocations that found no memory
 */
struct pinbuf_stats {
	size_t struct_size;
	uint64_t live_bytes;
	uint64_t peak_live_bytes;
	uint64_t held_bytes;
	uint64_t peak_held_bytes;
	uint64_t idle_bytes;
	uint64_t metadata_bytes;
	uint64_t live_blocks;
	uint64_t regions;
	uint64_t allocations;
	uint64_t frees;
	uint64_t failures;
};

/**
 * pinbuf_get_stats() - read statistics
 * @heap: one heap, or NULL for the whole process
 * @stats: receives them
 *
 * Return: 0, or -EINVAL.
 */
int pinbuf_get_stats(struct pinbuf_heap *heap, struct pinbuf_stats *stats);

/**
 * pinbuf_stats_json() - statistics as one JSON object
 * @heap: one heap, or NULL for the whole process
 *
 * The keys are the fields of struct pinbuf_stats. A heap also has "name" and "memory"; the process
 * has "heaps", an array of those, and "scratch", with the fields of struct pinbuf_scratch_stats.
 *
 * Return: a string for free(), or NULL with ENOMEM.
 */
char *pinbuf_stats_json(struct pinbuf_heap *heap);

PINBUF_END_DECLS

#endif
