/* SPDX-License-Identifier: MIT */
/* Steps as plain numbers, since their addresses may be offsets or a device's. */
#ifndef PB_COPY_STEP_H
#define PB_COPY_STEP_H

#include "base/util.h"

struct pb_step {
	uintptr_t src, dst;
	size_t size;
};

enum pb_side {
	PB_SRC,
	PB_DST,
};

/* From the lowest byte of a side to just past its highest. */
struct pb_bounds {
	uintptr_t low, high;
};

/* What a run against new bases adds to each address, modulo the address space. */
struct pb_shift {
	uintptr_t src, dst;
};

static inline uintptr_t pb_step_start(const struct pb_step *step, enum pb_side side)
{
	return side == PB_DST ? step->dst : step->src;
}

static inline struct pb_step pb_step_shifted(struct pb_step step, struct pb_shift shift)
{
	return (struct pb_step){ step.src + shift.src, step.dst + shift.dst, step.size };
}

/* Takes up to @most bytes off the front of *@step. */
static inline struct pb_step pb_step_cut(struct pb_step *step, size_t most)
{
	struct pb_step front = { step->src, step->dst, pb_min(step->size, most) };

	step->src += front.size;
	step->dst += front.size;
	step->size -= front.size;
	return front;
}

static inline struct pb_bounds pb_bounds_shifted(struct pb_bounds bounds, uintptr_t shift)
{
	return (struct pb_bounds){ bounds.low + shift, bounds.high + shift };
}

static inline bool pb_bounds_meet(struct pb_bounds a, struct pb_bounds b)
{
	return a.low < b.high && b.low < a.high;
}

static inline size_t pb_magnitude(uintptr_t stride)
{
	return (intptr_t)stride < 0 ? -stride : stride;
}

/* Widens @bounds by a dimension. False if they would leave the address space. */
static inline bool pb_bounds_widen(struct pb_bounds *bounds, size_t count, uintptr_t stride)
{
	size_t reach;

	if (pb_mul_overflows(count - 1, pb_magnitude(stride), &reach))
		return false;
	if ((intptr_t)stride < 0)
		return !__builtin_sub_overflow(bounds->low, reach, &bounds->low);
	return !pb_add_overflows(bounds->high, reach, &bounds->high);
}

static inline const char *pb_side_name(enum pb_side side)
{
	return side == PB_DST ? "destination" : "source";
}

/* An array for free(), not cleared; or NULL, with the error set. */
struct pb_step *pb_steps_alloc(size_t count);

/* Stable, and linear in @count. @spare has room for as many steps. */
void pb_steps_sort(struct pb_step *steps, struct pb_step *spare, size_t count, enum pb_side by);

/* Fails if a destination overlaps another, or with @against_sources, a source. Reorders @steps. */
int pb_steps_check(struct pb_step *steps, size_t count, bool against_sources);

/* Reports that a byte is written twice, or for PB_SRC, both read and written. */
int pb_fail_overlap(enum pb_side other, uintptr_t address);

#endif
