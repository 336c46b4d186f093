// SPDX-License-Identifier: MIT
/* The arithmetic of shapes and strides. */
#include "base/error.h"
#include "copy/grid.h"

/* False if it overflows. An empty dimension makes it 0, however large the others are. */
static bool size_of_shape(const size_t *shape, size_t dims, size_t item_size, size_t *size)
{
	bool overflows = false, empty = !item_size;

	*size = item_size;
	for (size_t i = 0; i < dims; i++) {
		overflows |= pb_mul_overflows(*size, shape[i], size);
		empty |= !shape[i];
	}
	return empty || !overflows;
}

int pinbuf_index(const size_t *index, const size_t *shape, size_t dims, size_t item_size,
		 size_t *offset, size_t *total)
{
	size_t size, items = 0;

	if (dims && !shape)
		return pb_fail(EINVAL, "the shape is NULL; pass its %zu dimensions", dims);
	if (!size_of_shape(shape, dims, item_size, &size))
		return pb_fail(EOVERFLOW,
			       "an array of this shape has more than %zu bytes; check the shape",
			       (size_t)SIZE_MAX);
	for (size_t i = 0; index && i < dims; i++) {
		if (index[i] >= shape[i])
			return pb_fail(
				ERANGE,
				"index %zu is outside dimension %zu, which has %zu items; count from 0",
				index[i], i, shape[i]);
		items = items * shape[i] + index[i];
	}
	if (offset)
		*offset = items * item_size;
	if (total)
		*total = size;
	return 0;
}

static void insert_dim(struct pb_grid *grid, struct pb_dim dim)
{
	size_t at = grid->dims++;

	/* The order of the items does not matter, so a dimension can be walked from its other end. */
	if ((intptr_t)dim.dst < 0) {
		grid->first.dst += (dim.count - 1) * dim.dst;
		grid->first.src += (dim.count - 1) * dim.src;
		dim.dst = -dim.dst;
		dim.src = -dim.src;
	}
	for (; at && grid->dim[at - 1].dst > dim.dst; at--)
		grid->dim[at] = grid->dim[at - 1];
	grid->dim[at] = dim;
}

/* False if a side leaves the address space. */
static bool gather_dims(struct pb_grid *grid, const struct pb_strided *given)
{
	size_t packed = given->item_size;

	grid->first = (struct pb_step){ given->src, given->dst, given->item_size };
	grid->dst.low = given->dst;
	grid->src.low = given->src;
	if (pb_add_overflows(given->dst, given->item_size, &grid->dst.high) ||
	    pb_add_overflows(given->src, given->item_size, &grid->src.high))
		return false;
	for (size_t i = given->dims; i--; packed *= given->shape[i]) {
		struct pb_dim dim = {
			.count = given->shape[i],
			.dst = given->dst_strides ? (size_t)given->dst_strides[i] : packed,
			.src = given->src_strides ? (uintptr_t)given->src_strides[i] : packed,
		};

		if (!pb_bounds_widen(&grid->dst, dim.count, dim.dst) ||
		    !pb_bounds_widen(&grid->src, dim.count, dim.src))
			return false;
		if (dim.count > 1)
			insert_dim(grid, dim);
	}
	return true;
}

static void fold_dims(struct pb_grid *grid)
{
	size_t kept = 0;

	for (size_t i = 0; i < grid->dims; i++) {
		struct pb_dim dim = grid->dim[i], *inner = &grid->dim[kept ? kept - 1 : 0];

		if (!kept && dim.dst == grid->first.size && dim.src == grid->first.size)
			grid->first.size *= dim.count;
		else if (kept && dim.dst == inner->dst * inner->count &&
			 dim.src == inner->src * inner->count)
			inner->count *= dim.count;
		else
			grid->dim[kept++] = dim;
	}
	grid->dims = kept;
}

int pb_grid_fold(struct pb_grid *grid, const struct pb_strided *given)
{
	size_t bytes;
	int err;

	if (given->dims > PINBUF_MAX_DIMS)
		return pb_fail(
			E2BIG,
			"the copy has %zu dimensions, past PINBUF_MAX_DIMS (%d); loop over the outer ones",
			given->dims, PINBUF_MAX_DIMS);
	err = pinbuf_index(NULL, given->shape, given->dims, given->item_size, NULL, &bytes);
	if (err)
		return err;
	*grid = (struct pb_grid){ 0 };
	if (!bytes)
		return 0;
	if (!gather_dims(grid, given))
		return pb_fail(
			EOVERFLOW,
			"a side of the copy would leave the address space; check its strides, which are in bytes");
	fold_dims(grid);
	grid->rows = bytes / grid->first.size;
	return 0;
}

struct pb_step pb_grid_row(const struct pb_grid *grid, size_t index)
{
	struct pb_step row = grid->first;

	for (size_t i = 0; i < grid->dims; i++) {
		size_t place = index;

		if (i + 1 < grid->dims) {
			place = index % grid->dim[i].count;
			index /= grid->dim[i].count;
		}
		row.dst += place * grid->dim[i].dst;
		row.src += place * grid->dim[i].src;
	}
	return row;
}

bool pb_grid_is_nested(const struct pb_grid *grid)
{
	size_t reach = grid->first.size;

	for (size_t i = 0; i < grid->dims; i++) {
		if (grid->dim[i].dst < reach)
			return false;
		reach += (grid->dim[i].count - 1) * grid->dim[i].dst;
	}
	return true;
}

/* The start of the last row that is written at or below @offset; both count from the first. */
static size_t row_at_or_below(const struct pb_grid *grid, size_t offset)
{
	size_t start = 0;

	for (size_t i = grid->dims; i--;) {
		const struct pb_dim *dim = &grid->dim[i];

		start += pb_min((offset - start) / dim->dst, dim->count - 1) * dim->dst;
	}
	return start;
}

int pb_grid_check_apart(const struct pb_grid *grid, struct pb_shift shift)
{
	uintptr_t lowest = grid->first.dst + shift.dst;
	size_t size = grid->first.size;

	for (size_t i = 0; i < grid->rows; i++) {
		uintptr_t src = pb_grid_row(grid, i).src + shift.src, dst;

		if (src + size <= lowest)
			continue;
		dst = lowest + row_at_or_below(grid, src + size - 1 - lowest);
		if (dst + size > src)
			return pb_fail_overlap(PB_SRC, pb_max(dst, src));
	}
	return 0;
}
