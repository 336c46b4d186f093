// SPDX-License-Identifier: MIT
/* The arithmetic of shapes and strides. */
#include "base/error.h"
#include "copy/layout.h"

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

/* Widens @bounds by a dimension. False if they would leave the address space. */
static bool widen(struct pb_bounds *bounds, size_t count, uintptr_t stride)
{
	size_t reach;

	if (pb_mul_overflows(count - 1, pb_magnitude(stride), &reach))
		return false;
	if ((intptr_t)stride < 0)
		return !__builtin_sub_overflow(bounds->low, reach, &bounds->low);
	return !pb_add_overflows(bounds->high, reach, &bounds->high);
}

static void insert_dim(struct pb_layout *layout, struct pb_dim dim)
{
	size_t at = layout->dims++;

	/* The order of the items does not matter, so a dimension can be walked from its other end. */
	if ((intptr_t)dim.dst < 0) {
		layout->first.dst += (dim.count - 1) * dim.dst;
		layout->first.src += (dim.count - 1) * dim.src;
		dim.dst = -dim.dst;
		dim.src = -dim.src;
	}
	for (; at && layout->dim[at - 1].dst > dim.dst; at--)
		layout->dim[at] = layout->dim[at - 1];
	layout->dim[at] = dim;
}

/* False if a side leaves the address space. */
static bool gather_dims(struct pb_layout *layout, const struct pb_strided *given)
{
	size_t packed = given->item_size;

	layout->first = (struct pb_step){ given->src, given->dst, given->item_size };
	layout->dst.low = given->dst;
	layout->src.low = given->src;
	if (pb_add_overflows(given->dst, given->item_size, &layout->dst.high) ||
	    pb_add_overflows(given->src, given->item_size, &layout->src.high))
		return false;
	for (size_t i = given->dims; i--; packed *= given->shape[i]) {
		struct pb_dim dim = {
			.count = given->shape[i],
			.dst = given->dst_strides ? (size_t)given->dst_strides[i] : packed,
			.src = given->src_strides ? (uintptr_t)given->src_strides[i] : packed,
		};

		if (!widen(&layout->dst, dim.count, dim.dst) ||
		    !widen(&layout->src, dim.count, dim.src))
			return false;
		if (dim.count > 1)
			insert_dim(layout, dim);
	}
	return true;
}

static void fold_dims(struct pb_layout *layout)
{
	size_t kept = 0;

	for (size_t i = 0; i < layout->dims; i++) {
		struct pb_dim dim = layout->dim[i], *inner = &layout->dim[kept ? kept - 1 : 0];

		if (!kept && dim.dst == layout->first.size && dim.src == layout->first.size)
			layout->first.size *= dim.count;
		else if (kept && dim.dst == inner->dst * inner->count &&
			 dim.src == inner->src * inner->count)
			inner->count *= dim.count;
		else
			layout->dim[kept++] = dim;
	}
	layout->dims = kept;
}

int pb_layout_fold(struct pb_layout *layout, const struct pb_strided *given)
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
	*layout = (struct pb_layout){ 0 };
	if (!bytes)
		return 0;
	if (!gather_dims(layout, given))
		return pb_fail(
			EOVERFLOW,
			"a side of the copy would leave the address space; check its strides, which are in bytes");
	fold_dims(layout);
	layout->rows = bytes / layout->first.size;
	return 0;
}

struct pb_step pb_layout_row(const struct pb_layout *layout, size_t index)
{
	struct pb_step row = layout->first;

	for (size_t i = 0; i < layout->dims; i++) {
		size_t place = index;

		if (i + 1 < layout->dims) {
			place = index % layout->dim[i].count;
			index /= layout->dim[i].count;
		}
		row.dst += place * layout->dim[i].dst;
		row.src += place * layout->dim[i].src;
	}
	return row;
}

bool pb_layout_is_nested(const struct pb_layout *layout)
{
	size_t extent = layout->first.size;

	for (size_t i = 0; i < layout->dims; i++) {
		if (layout->dim[i].dst < extent)
			return false;
		extent += (layout->dim[i].count - 1) * layout->dim[i].dst;
	}
	return true;
}

/* The start of the last row that is written at or below @offset; both count from the first. */
static size_t row_at_or_below(const struct pb_layout *layout, size_t offset)
{
	size_t start = 0;

	for (size_t i = layout->dims; i--;) {
		const struct pb_dim *dim = &layout->dim[i];

		start += pb_min((offset - start) / dim->dst, dim->count - 1) * dim->dst;
	}
	return start;
}

int pb_layout_check_apart(const struct pb_layout *layout, struct pb_shift shift)
{
	uintptr_t lowest = layout->first.dst + shift.dst;
	size_t size = layout->first.size;

	for (size_t i = 0; i < layout->rows; i++) {
		uintptr_t src = pb_layout_row(layout, i).src + shift.src, dst;

		if (src + size <= lowest)
			continue;
		dst = lowest + row_at_or_below(layout, src + size - 1 - lowest);
		if (dst + size > src)
			return pb_fail_overlap(PB_SRC, pb_max(dst, src));
	}
	return 0;
}
