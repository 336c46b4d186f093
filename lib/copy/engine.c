// SPDX-License-Identifier: MIT
/* The caller's engine: cutting a plan into steps that it can take, and handing them over. */
#include <stdlib.h>

#include "base/error.h"
#include "copy/transfer.h"
#include "region/backing.h"

static int fail_too_many_steps(void)
{
	return pb_fail(
		E2BIG,
		"the engine would get more than PINBUF_MAX_ENGINE_STEPS (%d) steps; split the copy",
		PINBUF_MAX_ENGINE_STEPS);
}

static int grow_steps(struct pb_transfer *transfer, size_t *room, size_t wanted)
{
	struct pinbuf_step *steps;

	if (*room == PINBUF_MAX_ENGINE_STEPS)
		return fail_too_many_steps();
	*room = pb_min(wanted, PINBUF_MAX_ENGINE_STEPS);
	steps = reallocarray(transfer->steps, *room, sizeof(*steps));
	if (!steps)
		return pb_fail_metadata();
	transfer->steps = steps;
	return 0;
}

/* A driver takes no transfer that spans two of its registrations. */
static size_t bytes_to_edges(const struct pinbuf_plan *plan, struct pb_step step)
{
	if (!pb_plan_on_device(plan, PB_SRC))
		step.size = pb_bytes_to_edge((const void *)step.src, step.size);
	if (!pb_plan_on_device(plan, PB_DST))
		step.size = pb_bytes_to_edge((const void *)step.dst, step.size);
	return step.size;
}

static int cut_steps(struct pb_transfer *transfer, size_t max_transfer)
{
	const struct pinbuf_plan *plan = transfer->plan;
	size_t least = pb_max(plan->count, (plan->bytes - 1) / max_transfer + 1), room = 0;

	if (least > PINBUF_MAX_ENGINE_STEPS)
		return fail_too_many_steps();
	for (size_t i = 0; i < plan->count; i++) {
		struct pb_step rest = pb_plan_step(plan, i, transfer->shift);

		for (size_t to_edge = 0; rest.size;) {
			struct pb_step step;

			if (transfer->step_count == room &&
			    grow_steps(transfer, &room, pb_max(least, 2 * room)))
				return pb_errno();
			if (!to_edge)
				to_edge = bytes_to_edges(plan, rest);
			step = pb_step_cut(&rest, pb_min(to_edge, max_transfer));
			to_edge -= step.size;
			transfer->steps[transfer->step_count++] = pb_public_step(step);
		}
	}
	return 0;
}

static int prepare(struct pb_transfer *transfer, const struct pinbuf_engine *engine)
{
	if (!transfer->plan->bytes)
		return 0;
	transfer->done = pinbuf_fence_new();
	if (!transfer->done)
		return -ENOMEM;
	return cut_steps(transfer, engine->max_transfer ? engine->max_transfer : SIZE_MAX);
}

static int start(struct pb_transfer *transfer, const struct pinbuf_engine *engine)
{
	int err = engine->start(engine->context, transfer->steps, transfer->step_count,
				transfer->done);

	if (!err)
		return 0;
	if (err > 0 || err < -PB_MAX_ERRNO || err == -EINPROGRESS)
		return pb_fail(
			EIO,
			"the engine's start returned %d; make it return 0 or an error as -errno",
			err);
	return pb_fail(-err, "the engine did not start a copy of %zu bytes: %m; see its own log",
		       transfer->plan->bytes);
}

const struct pb_engine_ops pb_plugged_engine = {
	.prepare = prepare,
	.start = start,
};
