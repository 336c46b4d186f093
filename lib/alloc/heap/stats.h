/* SPDX-License-Identifier: MIT */
/* Looking at the heaps as a whole. The threads are paused. */
#ifndef PB_ALLOC_HEAP_STATS_H
#define PB_ALLOC_HEAP_STATS_H

#include <pinbuf/stats.h>

/* Reads one heap, or all if @heap is NULL. */
void pb_stats_read(struct pinbuf_heap *heap, struct pinbuf_stats *stats);

/* The first rule that the metadata breaks, or NULL. */
const char *pb_broken_invariant(void);

static inline void pb_check_heaps(void)
{
#ifdef PINBUF_CHECK_HEAP
	if (pb_broken_invariant())
		__builtin_trap();
#endif
}

#endif
