/* SPDX-License-Identifier: MIT */
/* The inside of struct pinbuf_plan, for the kinds of plan and for queues. */
#ifndef PB_COPY_PLAN_H
#define PB_COPY_PLAN_H

#include <pinbuf/plan.h>

#include "base/ref.h"
#include "copy/step.h"

struct pb_plan_ops {
	struct pb_step (*step)(const struct pinbuf_plan *plan, size_t index);
	/* Fails if a destination would overlap a source. Called only where their bounds meet. */
	int (*check_apart)(const struct pinbuf_plan *plan, struct pb_shift shift);
	void (*run)(const struct pinbuf_plan *plan, struct pb_shift shift);
	void (*destroy)(struct pinbuf_plan *plan);
	bool one_block_a_side;
};

struct pb_plan_side {
	struct pb_bounds bounds;
	uintptr_t base;
};

/* A kind embeds this in a struct of its own. */
struct pinbuf_plan {
	struct pb_ref ref;
	const struct pb_plan_ops *ops;
	uint64_t flags;
	size_t bytes, count;
	size_t even_size; /* of every step, if they are known to be alike; else 0 */
	struct pb_plan_side dst, src;
	struct pinbuf **buffers; /* references, in an array for free() */
	size_t buffer_count;
};

/* Checks the caller's options, which may be NULL. */
int pb_plan_read_opts(struct pinbuf_plan_opts *ours, const struct pinbuf_plan_opts *theirs);

/* Whether the two sides' addresses can be compared as they stand. */
bool pb_plan_in_one_space(const struct pinbuf_plan_opts *opts);

/* Gives @plan one reference. Its sizes, bounds and default bases are set already. */
void pb_plan_init(struct pinbuf_plan *plan, const struct pb_plan_ops *ops,
		  const struct pinbuf_plan_opts *opts);

/* Checks a run against new bases, either of which may be NULL, and gives the shift for it. */
int pb_plan_place(const struct pinbuf_plan *plan, void *dst_base, const void *src_base, bool on_cpu,
		  struct pb_shift *shift);

/* Lists the steps, and looks for any overlap among them with pb_steps_check(). */
int pb_plan_check_steps(const struct pinbuf_plan *plan, struct pb_shift shift,
			bool against_sources);

/* For struct pb_plan_ops, where a kind knows no better way than step by step. */
int pb_plan_check_apart(const struct pinbuf_plan *plan, struct pb_shift shift);
void pb_plan_run_steps(const struct pinbuf_plan *plan, struct pb_shift shift);

static inline bool pb_plan_on_device(const struct pinbuf_plan *plan, enum pb_side side)
{
	return plan->flags & (side == PB_DST ? PINBUF_PLAN_DEVICE_DST : PINBUF_PLAN_DEVICE_SRC);
}

static inline struct pb_step pb_plan_step(const struct pinbuf_plan *plan, size_t index,
					  struct pb_shift shift)
{
	return pb_step_shifted(plan->ops->step(plan, index), shift);
}

static inline struct pinbuf_step pb_public_step(struct pb_step step)
{
	return (struct pinbuf_step){ (const void *)step.src, (void *)step.dst, step.size };
}

/* The plan of pinbuf_copy(). */
struct pinbuf_plan *pb_plan_buffers(struct pinbuf *dst, struct pinbuf *src);

#endif
