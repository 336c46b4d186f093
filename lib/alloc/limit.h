/* SPDX-License-Identifier: MIT */
/* What heaps hold, against their own limits and that of the process. */
#ifndef PB_ALLOC_LIMIT_H
#define PB_ALLOC_LIMIT_H

#include "alloc/heap.h"

/* The bytes that @heap may still add. */
uint64_t pb_limit_room(struct pinbuf_heap *heap);

/* Sets @size aside before a region is made, or fails naming the limit. */
int pb_limit_promise(struct pinbuf_heap *heap, size_t size);
void pb_limit_break_promise(struct pinbuf_heap *heap, size_t size);

/* Turns the promise for a span into a charge, and ends that. Both need the allocator lock. */
void pb_limit_charge(struct pb_span *span);
void pb_limit_uncharge(struct pb_span *span);

#endif
