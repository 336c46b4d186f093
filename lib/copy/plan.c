// SPDX-License-Identifier: MIT
/* What all kinds of plan share: references, inspection, new bases and running. */
#include <inttypes.h>
#include <stdlib.h>

#include <pinbuf/buffer.h>

#include "base/error.h"
#include "base/sized.h"
#include "copy/cpu.h"
#include "copy/plan.h"

#define DEVICE_FLAGS (PINBUF_PLAN_DEVICE_DST | PINBUF_PLAN_DEVICE_SRC)
#define KNOWN_FLAGS (PINBUF_PLAN_UNMERGED | PINBUF_PLAN_OFFSETS | DEVICE_FLAGS)

int pb_plan_read_opts(struct pinbuf_plan_opts *ours, const struct pinbuf_plan_opts *theirs)
{
	int err = pb_sized_in(ours, theirs, "pinbuf_plan_opts");

	if (!err && ours->flags & ~(uint64_t)KNOWN_FLAGS)
		return pb_fail(EINVAL,
			       "a plan's flags are 0x%" PRIx64
			       "; use those of enum pinbuf_plan_flags",
			       ours->flags);
	return err;
}

static bool host_and_device(uint64_t flags)
{
	return (flags & DEVICE_FLAGS) && (flags & DEVICE_FLAGS) != DEVICE_FLAGS;
}

bool pb_plan_in_one_space(const struct pinbuf_plan_opts *opts)
{
	return !(opts->flags & PINBUF_PLAN_OFFSETS) && !host_and_device(opts->flags);
}

static void release(struct pb_ref *ref)
{
	struct pinbuf_plan *plan = container_of(ref, struct pinbuf_plan, ref);

	for (size_t i = 0; i < plan->buffer_count; i++)
		pinbuf_unref(plan->buffers[i]);
	free((void *)plan->buffers);
	plan->ops->destroy(plan);
}

void pb_plan_init(struct pinbuf_plan *plan, const struct pb_plan_ops *ops,
		  const struct pinbuf_plan_opts *opts)
{
	pb_ref_init(&plan->ref, release);
	plan->ops = ops;
	plan->flags = opts->flags;
	if (opts->dst_base || opts->flags & PINBUF_PLAN_OFFSETS)
		plan->dst.base = (uintptr_t)opts->dst_base;
	if (opts->src_base || opts->flags & PINBUF_PLAN_OFFSETS)
		plan->src.base = (uintptr_t)opts->src_base;
}

struct pinbuf_plan *pinbuf_plan_ref(struct pinbuf_plan *plan)
{
	if (plan)
		pb_ref_get(&plan->ref);
	return plan;
}

void pinbuf_plan_unref(struct pinbuf_plan *plan)
{
	if (plan)
		pb_ref_put(&plan->ref);
}

size_t pinbuf_plan_bytes(const struct pinbuf_plan *plan)
{
	return plan ? plan->bytes : 0;
}

size_t pinbuf_plan_count(const struct pinbuf_plan *plan)
{
	return plan ? plan->count : 0;
}

size_t pinbuf_plan_steps(const struct pinbuf_plan *plan, size_t first, struct pinbuf_step *steps,
			 size_t room)
{
	size_t count;

	if (!steps || first >= pinbuf_plan_count(plan))
		return 0;
	count = pb_min(room, plan->count - first);
	for (size_t i = 0; i < count; i++)
		steps[i] = pb_public_step(plan->ops->step(plan, first + i));
	return count;
}

int pb_plan_check_steps(const struct pinbuf_plan *plan, struct pb_shift shift, bool against_sources)
{
	struct pb_step *steps = pb_steps_alloc(plan->count);
	int err;

	if (!steps)
		return -ENOMEM;
	for (size_t i = 0; i < plan->count; i++)
		steps[i] = pb_plan_step(plan, i, shift);
	err = pb_steps_check(steps, plan->count, against_sources);
	free(steps);
	return err;
}

int pb_plan_check_apart(const struct pinbuf_plan *plan, struct pb_shift shift)
{
	return pb_plan_check_steps(plan, shift, true);
}

struct plan_feed {
	struct pb_feed feed;
	const struct pinbuf_plan *plan;
	struct pb_shift shift;
};

/* A plan's steps have one length on both sides, so half of the cursor serves. */
static size_t read_plan(const struct pb_feed *feed, struct pb_cursor *at, size_t *left,
			struct pb_step *steps, size_t room)
{
	const struct plan_feed *self = container_of(feed, struct plan_feed, feed);
	size_t count = 0;

	for (; *left && count < room; *left -= steps[count++].size) {
		struct pb_step rest = pb_plan_step(self->plan, *at->index, self->shift);

		pb_step_cut(&rest, *at->offset);
		steps[count] = pb_step_cut(&rest, *left);
		*at->offset = rest.size ? *at->offset + steps[count].size : 0;
		*at->index += !rest.size;
	}
	return count;
}

void pb_plan_run_steps(const struct pinbuf_plan *plan, struct pb_shift shift)
{
	struct plan_feed steps = { { read_plan, plan->bytes, plan->even_size }, plan, shift };

	pb_copy_feed(&steps.feed);
}

static int place_side(const struct pinbuf_plan *plan, enum pb_side side, const void *base,
		      bool on_cpu, uintptr_t *shift)
{
	const struct pb_plan_side *planned = side == PB_DST ? &plan->dst : &plan->src;
	bool on_device = pb_plan_on_device(plan, side);
	struct pb_bounds moved;

	if (on_device && on_cpu)
		return pb_fail(EINVAL,
			       "the plan's %s is on a device; submit it to a queue with an engine",
			       pb_side_name(side));
	if (!base && !on_device && plan->flags & PINBUF_PLAN_OFFSETS)
		return pb_fail(EINVAL, "the plan holds offsets; give a base for its %s",
			       pb_side_name(side));
	*shift = base ? (uintptr_t)base - planned->base : 0;
	moved = pb_bounds_shifted(planned->bounds, *shift);
	if (moved.high < moved.low)
		return pb_fail(EINVAL, "at %p the %s would leave the address space; check its base",
			       base, pb_side_name(side));
	if (on_cpu && plan->bytes && !moved.low)
		return pb_fail_null_side(side);
	return 0;
}

int pb_plan_place(const struct pinbuf_plan *plan, void *dst_base, const void *src_base, bool on_cpu,
		  struct pb_shift *shift)
{
	int err;

	if (!plan)
		return pb_fail(EINVAL, "the plan is NULL; check the call that should have made it");
	err = place_side(plan, PB_DST, dst_base, on_cpu, &shift->dst);
	if (!err)
		err = place_side(plan, PB_SRC, src_base, on_cpu, &shift->src);
	if (err || host_and_device(plan->flags))
		return err;
	/* Sides that move together are as far apart as when the plan was checked. */
	if (shift->dst == shift->src && !(plan->flags & PINBUF_PLAN_OFFSETS))
		return 0;
	if (!pb_bounds_meet(pb_bounds_shifted(plan->dst.bounds, shift->dst),
			    pb_bounds_shifted(plan->src.bounds, shift->src)))
		return 0;
	return plan->ops->check_apart(plan, *shift);
}

int pinbuf_plan_run_at(const struct pinbuf_plan *plan, void *dst_base, const void *src_base)
{
	struct pb_shift shift;
	int err = pb_plan_place(plan, dst_base, src_base, true, &shift);

	if (!err)
		plan->ops->run(plan, shift);
	return err;
}

int pinbuf_plan_run(const struct pinbuf_plan *plan)
{
	return pinbuf_plan_run_at(plan, NULL, NULL);
}
