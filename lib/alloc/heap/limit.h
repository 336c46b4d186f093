/* SPDX-License-Identifier: MIT */
/* What heaps hold, against their own limits and that of the process. All needs the allocator lock. */
#ifndef PB_ALLOC_HEAP_LIMIT_H
#define PB_ALLOC_HEAP_LIMIT_H

#include "alloc/heap/heap.h"

extern struct pb_holdings pb_holdings;

static inline uint64_t pb_room_under(const struct pb_holdings *holdings, uint64_t limit)
{
	uint64_t taken = holdings->held + holdings->promised;

	return limit > taken ? limit - taken : 0;
}

/* Sets @size aside before a region is made, or fails naming the limit. */
int pb_limit_promise(struct pinbuf_heap *heap, size_t size, uint64_t process_limit);
void pb_limit_end_promise(struct pinbuf_heap *heap, size_t size);
/* Sets what a span counts for. */
void pb_limit_charge(struct pb_span *span, size_t size);

#endif
