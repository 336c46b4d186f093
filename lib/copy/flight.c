// SPDX-License-Identifier: MIT
/* Finds and holds the blocks under a plan's steps. */
#include <stdlib.h>

#include "base/error.h"
#include "copy/flight.h"
#include "region/backing.h"
#include "registry/hold.h"

static int make_room(struct pb_flight *flight)
{
	size_t room = pb_max(2 * flight->room, 2);
	void *holds;

	if (flight->count < flight->room)
		return 0;
	holds = reallocarray((void *)flight->holds, room, sizeof(struct pb_hold *));
	if (!holds)
		return pb_fail_metadata();
	flight->holds = holds;
	flight->room = room;
	return 0;
}

/* Holds the block around @address, if there is one, and then sets *@block to it. */
static int hold_block(struct pb_flight *flight, uintptr_t address, struct pb_bounds *block)
{
	struct pb_hold *hold;
	size_t size;
	void *base;
	int err = make_room(flight);

	if (!err)
		err = pb_hold_take((const void *)address, &hold, &base, &size);
	if (err || !hold)
		return err;
	flight->holds[flight->count++] = hold;
	*block = (struct pb_bounds){ (uintptr_t)base, (uintptr_t)base + size };
	return 0;
}

static bool contains(struct pb_bounds bounds, uintptr_t address)
{
	return bounds.low <= address && address < bounds.high;
}

/* A merged step can run through several blocks. *@block is the one that was held last. */
static int hold_range(struct pb_flight *flight, uintptr_t at, uintptr_t end,
		      struct pb_bounds *block)
{
	while (at < end) {
		int err = contains(*block, at) ? 0 : hold_block(flight, at, block);

		if (err)
			return err;
		if (contains(*block, at))
			at = block->high;
		else
			at += pb_bytes_to_edge((const void *)at, end - at);
	}
	return 0;
}

static int hold_side(struct pb_flight *flight, const struct pinbuf_plan *plan, enum pb_side side,
		     struct pb_shift shift)
{
	struct pb_bounds all = side == PB_DST ? pb_bounds_shifted(plan->dst.bounds, shift.dst) :
						pb_bounds_shifted(plan->src.bounds, shift.src);
	struct pb_bounds block = { 0 };
	int err;

	if (!plan->bytes || pb_plan_on_device(plan, side))
		return 0;
	err = hold_block(flight, all.low, &block);
	if (plan->ops->one_block_a_side || all.high <= block.high)
		return err;
	for (size_t i = 0; !err && i < plan->count; i++) {
		struct pb_step step = pb_plan_step(plan, i, shift);
		uintptr_t start = pb_step_start(&step, side);

		err = hold_range(flight, start, start + step.size, &block);
	}
	return err;
}

int pb_flight_begin(struct pb_flight *flight, const struct pinbuf_plan *plan, struct pb_shift shift)
{
	int err = hold_side(flight, plan, PB_DST, shift);

	return err ? err : hold_side(flight, plan, PB_SRC, shift);
}

void pb_flight_end(struct pb_flight *flight)
{
	while (flight->count)
		pb_hold_put(flight->holds[--flight->count]);
	free((void *)flight->holds);
	*flight = (struct pb_flight){ 0 };
}
