// SPDX-License-Identifier: MIT
/* What heaps hold, against their own limits and that of the process. */
#include "alloc/limit.h"
#include "alloc/thread.h"
#include "base/error.h"
#include "base/settings.h"

struct pb_holdings pb_holdings;

static uint64_t room_under(const struct pb_holdings *holdings, uint64_t limit)
{
	uint64_t taken = holdings->held + holdings->promised;

	return limit > taken ? limit - taken : 0;
}

uint64_t pb_limit_room(struct pinbuf_heap *heap)
{
	struct pinbuf_settings settings;
	uint64_t own, process;

	pb_settings(&settings);
	pb_alloc_lock();
	own = room_under(&heap->holdings, heap->limit);
	process = room_under(&pb_holdings, settings.limit);
	pb_alloc_unlock();
	return own < process ? own : process;
}

static int check(const struct pb_holdings *holdings, uint64_t limit, const char *name, size_t size)
{
	if (size <= room_under(holdings, limit))
		return 0;
	return pb_fail(ENOMEM,
		       "%zu more bytes exceed %s, %ju bytes with %ju held; free some, or raise it",
		       size, name, (uintmax_t)limit,
		       (uintmax_t)(holdings->held + holdings->promised));
}

int pb_limit_promise(struct pinbuf_heap *heap, size_t size)
{
	struct pinbuf_settings settings;
	int err = pb_settings(&settings);

	if (err)
		return err;
	pb_alloc_lock();
	err = check(&heap->holdings, heap->limit, "the heap's limit", size);
	if (!err)
		err = check(&pb_holdings, settings.limit, "PINBUF_LIMIT", size);
	if (!err) {
		heap->holdings.promised += size;
		pb_holdings.promised += size;
	}
	pb_alloc_unlock();
	return err;
}

void pb_limit_break_promise(struct pinbuf_heap *heap, size_t size)
{
	pb_alloc_lock();
	heap->holdings.promised -= size;
	pb_holdings.promised -= size;
	pb_alloc_unlock();
}

static void keep_promise(struct pb_holdings *holdings, size_t size)
{
	holdings->promised -= size;
	holdings->held += size;
	if (holdings->held > holdings->peak_held)
		holdings->peak_held = holdings->held;
}

void pb_limit_charge(struct pb_span *span)
{
	span->charged = pb_span_size(span);
	keep_promise(&span->heap->holdings, span->charged);
	keep_promise(&pb_holdings, span->charged);
}

void pb_limit_uncharge(struct pb_span *span)
{
	span->heap->holdings.held -= span->charged;
	pb_holdings.held -= span->charged;
	span->charged = 0;
}
