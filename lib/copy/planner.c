// SPDX-License-Identifier: MIT
/* The planner: two lists of segments become a stored array of sorted, merged steps. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "copy/cpu.h"
#include "copy/lists.h"
#include "copy/plan.h"

struct stored_plan {
	struct pinbuf_plan plan;
	struct pb_step *steps;
};

static struct pb_step *steps_of(const struct pinbuf_plan *plan)
{
	return container_of(plan, struct stored_plan, plan)->steps;
}

static struct pb_step stored_step(const struct pinbuf_plan *plan, size_t index)
{
	return steps_of(plan)[index];
}

static void stored_run(const struct pinbuf_plan *plan, struct pb_shift shift)
{
	const struct pb_step *step = steps_of(plan), *end = step + plan->count;

	if (plan->bytes >= pb_copy_tuning.large) {
		pb_plan_run_steps(plan, shift);
		return;
	}
	for (; step < end; step++)
		memcpy((void *)(step->dst + shift.dst), (const void *)(step->src + shift.src),
		       step->size);
}

static void stored_destroy(struct pinbuf_plan *plan)
{
	free(steps_of(plan));
	free(container_of(plan, struct stored_plan, plan));
}

static const struct pb_plan_ops stored_ops = {
	.step = stored_step,
	.check_apart = pb_plan_check_apart,
	.run = stored_run,
	.destroy = stored_destroy,
};

/* Joins each step to the one before if it continues it. True if one reads where that one did. */
static bool merge_neighbours(struct pb_step *steps, size_t *count)
{
	struct pb_step *last = steps;
	bool rereads = false;

	for (size_t i = 1; i < *count; i++) {
		uintptr_t src_end = last->src + last->size;

		rereads |= steps[i].src < src_end;
		if (steps[i].src == src_end && steps[i].dst == last->dst + last->size)
			last->size += steps[i].size;
		else
			*++last = steps[i];
	}
	*count = (size_t)(last - steps) + 1;
	return rereads;
}

/* For steps that are sorted by source, and stay so. */
static int merge(struct pb_step *steps, size_t *count)
{
	struct pb_step *spare;

	if (*count < 2 || !merge_neighbours(steps, count))
		return 0;
	/* Sources that overlap can come between two steps that join. Destinations cannot. */
	spare = pb_steps_alloc(*count);
	if (!spare)
		return -ENOMEM;
	pb_steps_sort(steps, spare, *count, PB_DST);
	merge_neighbours(steps, count);
	pb_steps_sort(steps, spare, *count, PB_SRC);
	free(spare);
	return 0;
}

static struct pb_step *merged_steps(const struct pb_lists *lists, size_t *count)
{
	struct pb_step *steps = pb_lists_sorted_steps(lists, count), *fitted = NULL;
	size_t unmerged = *count;

	if (!steps || merge(steps, count)) {
		free(steps);
		return NULL;
	}
	if (*count && *count < unmerged / 2)
		fitted = realloc(steps, *count * sizeof(*steps));
	return fitted ? fitted : steps;
}

struct pinbuf_plan *pinbuf_plan_new(const struct iovec *dst, size_t ndst, const struct iovec *src,
				    size_t nsrc, size_t bytes, const struct pinbuf_plan_opts *opts)
{
	struct pb_lists lists = {
		.dst = { .iov = dst, .count = ndst },
		.src = { .iov = src, .count = nsrc },
		.bytes = bytes,
	};
	struct pinbuf_plan_opts options;
	struct stored_plan *stored;
	struct pinbuf_plan *plan;

	if (pb_plan_read_opts(&options, opts) ||
	    pb_lists_check(&lists, pb_plan_in_one_space(&options)))
		return NULL;
	stored = pb_zalloc(sizeof(*stored));
	if (!stored)
		return NULL;
	plan = &stored->plan;
	if (options.flags & PINBUF_PLAN_UNMERGED)
		stored->steps = pb_lists_steps(&lists, &plan->count);
	else
		stored->steps = merged_steps(&lists, &plan->count);
	if (!stored->steps) {
		free(stored);
		return NULL;
	}
	plan->bytes = bytes;
	plan->dst = (struct pb_plan_side){ lists.dst.bounds, lists.dst.bounds.low };
	plan->src = (struct pb_plan_side){ lists.src.bounds, lists.src.bounds.low };
	pb_plan_init(plan, &stored_ops, &options);
	return plan;
}
