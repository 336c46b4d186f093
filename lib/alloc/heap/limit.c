// SPDX-License-Identifier: MIT
/* What heaps hold, against their own limits and that of the process. */
#include "alloc/heap/limit.h"
#include "base/error.h"

struct pb_holdings pb_holdings;

static int check(const struct pb_holdings *holdings, uint64_t limit, const char *name, size_t size)
{
	if (size <= pb_room_under(holdings, limit))
		return 0;
	return pb_fail(ENOMEM,
		       "%zu more bytes exceed %s, %ju bytes with %ju held; free some, or raise it",
		       size, name, (uintmax_t)limit,
		       (uintmax_t)(holdings->held + holdings->promised));
}

int pb_limit_promise(struct pinbuf_heap *heap, size_t size, uint64_t process_limit)
{
	if (check(&heap->holdings, heap->limit, "the heap's limit", size) ||
	    check(&pb_holdings, process_limit, "PINBUF_LIMIT", size))
		return -ENOMEM;
	heap->holdings.promised += size;
	pb_holdings.promised += size;
	return 0;
}

void pb_limit_end_promise(struct pinbuf_heap *heap, size_t size)
{
	heap->holdings.promised -= size;
	pb_holdings.promised -= size;
}

static void charge(struct pb_holdings *holdings, size_t old, size_t size)
{
	holdings->held = holdings->held - old + size;
	if (holdings->held > holdings->peak_held)
		holdings->peak_held = holdings->held;
}

void pb_limit_charge(struct pb_span *span, size_t size)
{
	charge(&span->heap->holdings, span->charged, size);
	charge(&pb_holdings, span->charged, size);
	span->charged = size;
}
