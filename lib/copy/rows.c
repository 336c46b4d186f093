// SPDX-License-Identifier: MIT
/* Rows by index, as plans that work out their steps from the indices. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/sized.h"
#include "copy/lists.h"
#include "copy/plan.h"

#define WORD_BITS 64
/* A bitmap with more words than this for each row that is copied costs more than a sort. */
#define WORDS_A_ROW 16

struct rows_plan {
	struct pinbuf_plan plan;
	struct pinbuf_rows side[2];
	int64_t indices[]; /* copies of the caller's, in a plan that outlives the call */
};

static size_t row_number(const struct pinbuf_rows *rows, size_t i)
{
	return rows->index ? (size_t)rows->index[i] : i;
}

static uintptr_t row_start(const struct pinbuf_rows *rows, size_t number)
{
	return (uintptr_t)rows->base + number * (uintptr_t)rows->pitch;
}

static struct pb_step rows_step(const struct pinbuf_plan *plan, size_t i)
{
	const struct pinbuf_rows *side = container_of(plan, struct rows_plan, plan)->side;

	return (struct pb_step){ row_start(&side[PB_SRC], row_number(&side[PB_SRC], i)),
				 row_start(&side[PB_DST], row_number(&side[PB_DST], i)),
				 plan->even_size };
}

static void rows_destroy(struct pinbuf_plan *plan)
{
	free(container_of(plan, struct rows_plan, plan));
}

static const struct pb_plan_ops rows_ops = {
	.step = rows_step,
	.check_apart = pb_plan_check_apart,
	.run = pb_plan_run_steps,
	.destroy = rows_destroy,
	.one_block_a_side = true,
};

/* Checks one side's row numbers, and finds its bounds. The plan has rows, and they have bytes. */
static int survey(struct rows_plan *self, enum pb_side side, struct pb_bounds *bounds)
{
	const struct pinbuf_rows *rows = &self->side[side];
	size_t count = self->plan.count, highest = rows->index ? 0 : count - 1;

	for (size_t i = 0; rows->index && i < count; i++) {
		if (rows->index[i] < 0 || (uint64_t)rows->index[i] >= rows->count)
			return pb_fail(ERANGE,
				       "entry %zu of the %s's index is %" PRId64
				       ", but it has %zu rows; count them from 0",
				       i, pb_side_name(side), rows->index[i], rows->count);
		highest = pb_max(highest, (size_t)rows->index[i]);
	}
	if (highest >= rows->count)
		return pb_fail(ERANGE, "the %s has %zu rows, and the copy needs %zu; copy fewer",
			       pb_side_name(side), rows->count, count);
	bounds->low = (uintptr_t)rows->base;
	if (pb_add_overflows(bounds->low, self->plan.even_size, &bounds->high) ||
	    !pb_bounds_widen(bounds, highest + 1, (uintptr_t)rows->pitch))
		return pb_fail(
			EOVERFLOW,
			"the %s would leave the address space; check its pitch, which is in bytes",
			pb_side_name(side));
	return 0;
}

/* Settles the usual cases without a sort: two arrays, or a move within one. */
static bool numbers_show_no_overlap(const struct rows_plan *self, bool against_sources)
{
	const struct pinbuf_rows *dst = &self->side[PB_DST], *src = &self->side[PB_SRC];
	size_t count = self->plan.count, words = dst->count / WORD_BITS + 1;
	uint64_t *written, clash = 0;

	if (pb_magnitude((uintptr_t)dst->pitch) < self->plan.even_size)
		return false;
	if (!dst->index && !against_sources)
		return true;
	if (words > WORDS_A_ROW * count ||
	    (against_sources &&
	     (src->base != dst->base || src->pitch != dst->pitch || src->count > dst->count)))
		return false;
	written = calloc(words, sizeof(*written));
	if (!written)
		return false;
	for (size_t i = 0; i < count; i++) {
		size_t row = row_number(dst, i);

		clash |= written[row / WORD_BITS] >> row % WORD_BITS;
		written[row / WORD_BITS] |= (uint64_t)1 << row % WORD_BITS;
	}
	for (size_t i = 0; against_sources && i < count; i++)
		clash |= written[row_number(src, i) / WORD_BITS] >> row_number(src, i) % WORD_BITS;
	free(written);
	return !(clash & 1);
}

static int read_sides(struct pinbuf_rows *side, const struct pinbuf_rows *dst,
		      const struct pinbuf_rows *src, size_t count)
{
	if (!dst || !src)
		return pb_fail(EINVAL, "the %s is NULL; describe it with a struct pinbuf_rows",
			       pb_side_name(dst ? PB_SRC : PB_DST));
	if (pb_sized_in(&side[PB_DST], dst, "pinbuf_rows") ||
	    pb_sized_in(&side[PB_SRC], src, "pinbuf_rows"))
		return pb_errno();
	return pb_check_list(dst, count, PB_DST);
}

static int init_rows(struct rows_plan *self, size_t count, size_t row_size,
		     const struct pinbuf_plan_opts *opts)
{
	struct pinbuf_plan *plan = &self->plan;
	bool against_sources;

	*plan = (struct pinbuf_plan){
		.count = row_size ? count : 0,
		.even_size = row_size,
		.dst.base = (uintptr_t)self->side[PB_DST].base,
		.src.base = (uintptr_t)self->side[PB_SRC].base,
	};
	pb_plan_init(plan, &rows_ops, opts);
	if (pb_mul_overflows(count, row_size, &plan->bytes))
		return pb_fail(EOVERFLOW,
			       "%zu rows of %zu bytes exceed the address space; check both", count,
			       row_size);
	if (!plan->bytes)
		return 0;
	if (survey(self, PB_DST, &plan->dst.bounds) || survey(self, PB_SRC, &plan->src.bounds))
		return pb_errno();
	against_sources =
		pb_plan_in_one_space(opts) && pb_bounds_meet(plan->dst.bounds, plan->src.bounds);
	if (numbers_show_no_overlap(self, against_sources))
		return 0;
	return pb_plan_check_steps(plan, (struct pb_shift){ 0 }, against_sources);
}

struct pinbuf_plan *pinbuf_plan_rows(const struct pinbuf_rows *dst, const struct pinbuf_rows *src,
				     size_t count, size_t row_size,
				     const struct pinbuf_plan_opts *opts)
{
	struct pinbuf_plan_opts options;
	struct pinbuf_rows side[2];
	struct rows_plan *self;
	int64_t *copy;

	if (pb_plan_read_opts(&options, opts) || read_sides(side, dst, src, count))
		return NULL;
	self = pb_zalloc(sizeof(*self) +
			 (!!side[PB_DST].index + !!side[PB_SRC].index) * count * sizeof(*copy));
	if (!self)
		return NULL;
	copy = self->indices;
	for (size_t i = 0; i < 2; i++) {
		self->side[i] = side[i];
		if (side[i].index) {
			self->side[i].index = memcpy(copy, side[i].index, count * sizeof(*copy));
			copy += count;
		}
	}
	if (init_rows(self, count, row_size, &options)) {
		free(self);
		return NULL;
	}
	return &self->plan;
}

int pinbuf_copy_rows(const struct pinbuf_rows *dst, const struct pinbuf_rows *src, size_t count,
		     size_t row_size)
{
	static const struct pinbuf_plan_opts defaults;
	struct rows_plan self;

	if (read_sides(self.side, dst, src, count) || init_rows(&self, count, row_size, &defaults))
		return pb_errno();
	/* An index that changed under the copy would escape its checks. */
	for (size_t i = 0; i < 2; i++) {
		uintptr_t index = (uintptr_t)self.side[i].index;

		if (index &&
		    pb_bounds_meet(self.plan.dst.bounds,
				   (struct pb_bounds){ index, index + count * sizeof(int64_t) }))
			return pb_fail(
				EINVAL,
				"the %s's index lies among the rows to fill; pass a copy of it",
				pb_side_name(i));
	}
	return pinbuf_plan_run(&self.plan);
}
