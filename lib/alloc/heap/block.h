/* SPDX-License-Identifier: MIT */
/* A heap's blocks, when the thread's cache is not enough. */
#ifndef PB_ALLOC_HEAP_BLOCK_H
#define PB_ALLOC_HEAP_BLOCK_H

#include "alloc/heap/cache.h"

/* How far to go for a block. Whoever gets ENOMEM may free memory, and come back. */
enum pb_effort {
	PB_HELD_ONLY, /* a miss sets no error */
	PB_MAY_GROW,
	PB_FRUGAL, /* as struct pb_want says, and with no headroom or filler */
};

struct pb_block_request {
	struct pinbuf_heap *heap;
	size_t alignment, size; /* both are checked */
	size_t headroom; /* more bytes to keep behind a large block, if they can be had */
	const struct pb_filler *filler;
	bool filled; /* set if the block is fresh, and has the filler's bytes */
};

void *pb_block_take(struct pb_block_request *request, enum pb_effort effort);

/* Takes back the block at @ptr, whose @state was @word and is now 0: a pb_recycle_fn. */
void pb_block_recycle(struct pb_state *state, void *ptr, uint64_t word);

/* Resizes a live block without moving it, if that can be done. */
bool pb_block_resize(char *base, struct pb_state *state, uint64_t word, size_t size);

/* Takes the headroom of all the heap's blocks back. The threads are paused. */
void pb_cut_headroom(struct pinbuf_heap *heap);

/* Counts a block that has a region to itself, as it comes or goes. */
void pb_block_count(struct pinbuf_heap *heap, size_t size, bool coming);

#endif
