// SPDX-License-Identifier: MIT
/* Strided copies and fills, as plans that work out their steps from a grid. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "copy/cpu.h"
#include "copy/grid.h"
#include "copy/plan.h"

/* Shorter rows hold too few whole cache lines to gain from streaming. */
#define LONG_ROW 256
/* A fill repeats a unit of about this size, which stays in the cache. */
#define FILL_UNIT (16 * PB_KIB)

struct strided_plan {
	struct pinbuf_plan plan;
	struct pb_grid grid;
};

static const struct pb_grid *grid_of(const struct pinbuf_plan *plan)
{
	return &container_of(plan, struct strided_plan, plan)->grid;
}

static struct pb_step strided_step(const struct pinbuf_plan *plan, size_t index)
{
	return pb_grid_row(grid_of(plan), index);
}

static int strided_check_apart(const struct pinbuf_plan *plan, struct pb_shift shift)
{
	if (pb_grid_is_nested(grid_of(plan)))
		return pb_grid_check_apart(grid_of(plan), shift);
	return pb_plan_check_apart(plan, shift);
}

static void strided_run(const struct pinbuf_plan *plan, struct pb_shift shift)
{
	struct pb_grid grid = *grid_of(plan);

	grid.first = pb_step_shifted(grid.first, shift);
	if (plan->bytes >= pb_copy_tuning.large && grid.first.size >= LONG_ROW)
		pb_plan_run_steps(plan, shift);
	else if (plan->bytes)
		pb_grid_copy(&grid);
}

static void strided_destroy(struct pinbuf_plan *plan)
{
	free(container_of(plan, struct strided_plan, plan));
}

static const struct pb_plan_ops strided_ops = {
	.step = strided_step,
	.check_apart = strided_check_apart,
	.run = strided_run,
	.destroy = strided_destroy,
	.one_block_a_side = true,
};

/* Dimensions that weave through each other may still miss each other: only a list can tell. */
static int check_woven(const struct pinbuf_plan *plan)
{
	if (plan->bytes > plan->dst.bounds.high - plan->dst.bounds.low)
		return pb_fail(
			EINVAL,
			"a destination overlaps another, as its items outnumber their room; check its strides, which are in bytes");
	if (plan->count > PINBUF_MAX_COPY_REGIONS)
		return pb_fail(
			E2BIG,
			"the destination's strides interleave %zu rows, past PINBUF_MAX_COPY_REGIONS (%d); split the copy",
			plan->count, PINBUF_MAX_COPY_REGIONS);
	return pb_plan_check_steps(plan, (struct pb_shift){ 0 }, false);
}

static int init_strided(struct strided_plan *strided, const struct pb_strided *given,
			const struct pinbuf_plan_opts *opts)
{
	struct pb_grid *grid = &strided->grid;
	struct pinbuf_plan *plan = &strided->plan;
	int err = pb_grid_fold(grid, given);

	if (err)
		return err;
	*plan = (struct pinbuf_plan){
		.bytes = grid->rows * grid->first.size,
		.count = grid->rows,
		.even_size = grid->first.size,
		.dst = { grid->dst, given->dst },
		.src = { grid->src, given->src },
	};
	pb_plan_init(plan, &strided_ops, opts);
	if (!pb_grid_is_nested(grid))
		err = check_woven(plan);
	if (!err && pb_plan_in_one_space(opts) && pb_bounds_meet(grid->dst, grid->src))
		err = strided_check_apart(plan, (struct pb_shift){ 0 });
	return err;
}

struct pinbuf_plan *pinbuf_plan_strided(void *dst, const ptrdiff_t *dst_strides, const void *src,
					const ptrdiff_t *src_strides, const size_t *shape,
					size_t dims, size_t item_size,
					const struct pinbuf_plan_opts *opts)
{
	struct pb_strided given = { (uintptr_t)dst, (uintptr_t)src, dst_strides, src_strides,
				    shape,	    dims,	    item_size };
	struct pinbuf_plan_opts options;
	struct strided_plan *strided;

	if (pb_plan_read_opts(&options, opts))
		return NULL;
	strided = pb_zalloc(sizeof(*strided));
	if (!strided)
		return NULL;
	if (init_strided(strided, &given, &options)) {
		free(strided);
		return NULL;
	}
	return &strided->plan;
}

int pinbuf_copy_strided(void *dst, const ptrdiff_t *dst_strides, const void *src,
			const ptrdiff_t *src_strides, const size_t *shape, size_t dims,
			size_t item_size)
{
	static const struct pinbuf_plan_opts defaults;
	struct pb_strided given = { (uintptr_t)dst, (uintptr_t)src, dst_strides, src_strides,
				    shape,	    dims,	    item_size };
	struct strided_plan strided;
	int err = init_strided(&strided, &given, &defaults);

	return err ? err : pinbuf_plan_run(&strided.plan);
}

int pinbuf_fill(void *dst, size_t size, const void *pattern, size_t pattern_size)
{
	static const ptrdiff_t same_unit;
	size_t unit = pb_min(pattern_size, size), repeats;
	char *bytes = dst;

	if (!pattern || !pattern_size)
		return pb_fail(EINVAL, "the pattern is NULL or empty; give at least one byte");
	if (!size)
		return 0;
	if (!dst)
		return pb_fail_null_side(PB_DST);
	if (size > UINTPTR_MAX - (uintptr_t)dst)
		return pb_fail(
			EINVAL,
			"a fill of %zu bytes runs past the end of the address space; check its size",
			size);
	if (pattern_size == 1 && size < pb_copy_tuning.large) {
		memset(dst, *(const unsigned char *)pattern, size);
		return 0;
	}
	memmove(dst, pattern, unit);
	for (; unit < FILL_UNIT && unit <= size / 2; unit *= 2)
		memcpy(bytes + unit, bytes, unit);
	memcpy(bytes + size - size % unit, bytes, size % unit);
	repeats = size / unit - 1;
	return pinbuf_copy_strided(bytes + unit, NULL, bytes, &same_unit, &repeats, 1, unit);
}
