// SPDX-License-Identifier: MIT
/* Copies a grid's rows in two-dimensional blocks, so that a transposition stays in the cache. */
#include <string.h>

#include "base/workers.h"
#include "copy/cpu.h"
#include "copy/grid.h"

#define BLOCK_BYTES (64 * PB_KIB)
#define STAGE_BYTES (16 * PB_KIB)
#define TRANSPOSED_EDGE 64
/* Any cache can keep this many lines, whatever their addresses. */
#define CACHE_WAYS 8

/* A block is edge[0] by edge[1] rows of the first two dimensions. */
struct blocking {
	struct pb_grid grid;
	size_t edge[2];
	size_t across[2]; /* blocks along each of the two */
	size_t blocks, blocks_a_task;
	bool staged;
};

static size_t divide_up(size_t value, size_t by)
{
	return (value - 1) / by + 1;
}

static pb_inline void copy_rows(struct pb_step row, size_t size, struct pb_dim inner,
				struct pb_dim outer)
{
	for (; outer.count--; row.dst += outer.dst, row.src += outer.src) {
		uintptr_t dst = row.dst, src = row.src;

#pragma GCC unroll 4
		for (size_t i = 0; i < inner.count; i++, dst += inner.dst, src += inner.src)
			memcpy((void *)dst, (const void *)src, size);
	}
}

/* With a constant size, memcpy() is one load and one store. */
static void copy_rows_of_any_size(struct pb_step row, struct pb_dim inner, struct pb_dim outer)
{
	if (inner.dst == row.size && inner.src == row.size) {
		row.size *= inner.count;
		inner.count = 1;
	}
	if (row.size == 1)
		copy_rows(row, 1, inner, outer);
	else if (row.size == 2)
		copy_rows(row, 2, inner, outer);
	else if (row.size == 4)
		copy_rows(row, 4, inner, outer);
	else if (row.size == 8)
		copy_rows(row, 8, inner, outer);
	else if (row.size == 16)
		copy_rows(row, 16, inner, outer);
	else
		copy_rows(row, row.size, inner, outer);
}

/*
 * Lines that are a power of two apart compete for one set of the cache. By way of a packed stage,
 * each side's lines are used up one at a time.
 */
static pb_noinline void copy_through_stage(struct pb_step row, const struct pb_dim *part)
{
	_Alignas(PB_CACHE_LINE) char stage[STAGE_BYTES];
	size_t pitch = part[1].count * row.size;

	copy_rows_of_any_size((struct pb_step){ row.src, (uintptr_t)stage, row.size },
			      (struct pb_dim){ part[1].count, row.size, part[1].src },
			      (struct pb_dim){ part[0].count, pitch, part[0].src });
	copy_rows_of_any_size((struct pb_step){ (uintptr_t)stage, row.dst, row.size },
			      (struct pb_dim){ part[0].count, part[0].dst, pitch },
			      (struct pb_dim){ part[1].count, part[1].dst, row.size });
}

static void copy_block(const struct blocking *work, size_t index)
{
	struct pb_dim part[2];
	struct pb_step first;
	size_t row = 0, rows_inside = 1;

	for (size_t i = 0; i < 2; i++) {
		size_t start = index % work->across[i] * work->edge[i];

		part[i] = work->grid.dim[i];
		part[i].count = pb_min(work->edge[i], part[i].count - start);
		row += start * rows_inside;
		rows_inside *= work->grid.dim[i].count;
		index /= work->across[i];
	}
	first = pb_grid_row(&work->grid, row + index * rows_inside);
	if (work->staged)
		copy_through_stage(first, part);
	else
		copy_rows_of_any_size(first, part[0], part[1]);
}

static void copy_blocks(void *context, size_t task)
{
	const struct blocking *work = context;
	size_t first = task * work->blocks_a_task;

	for (size_t i = 0; i < pb_min(work->blocks_a_task, work->blocks - first); i++)
		copy_block(work, first + i);
}

/* If the source runs along another dimension than the first, makes that one the second. */
static bool pair_transposed_dims(struct pb_grid *grid)
{
	struct pb_dim second = grid->dim[1];
	size_t densest = 0;

	for (size_t i = 1; i < grid->dims; i++)
		if (grid->dim[i].src &&
		    pb_magnitude(grid->dim[i].src) < pb_magnitude(grid->dim[densest].src))
			densest = i;
	if (!densest)
		return false;
	grid->dim[1] = grid->dim[densest];
	grid->dim[densest] = second;
	return true;
}

void pb_grid_copy(const struct pb_grid *grid)
{
	struct blocking work = { .grid = *grid };
	const struct pb_dim *dim = work.grid.dim;
	size_t size = grid->first.size, most = pb_max(BLOCK_BYTES / size, 1);

	while (work.grid.dims < 2)
		work.grid.dim[work.grid.dims++] = (struct pb_dim){ .count = 1 };
	work.edge[0] = pb_min(most, dim[0].count);
	if (pair_transposed_dims(&work.grid)) {
		work.edge[0] = pb_min(work.edge[0], TRANSPOSED_EDGE);
		work.staged = size < PB_CACHE_LINE && work.edge[0] > CACHE_WAYS;
	}
	if (work.staged)
		most = STAGE_BYTES / size;
	work.edge[1] = pb_min(most / work.edge[0], dim[1].count);
	work.blocks = grid->rows;
	for (size_t i = 0; i < 2; i++) {
		work.across[i] = divide_up(dim[i].count, work.edge[i]);
		work.blocks = work.blocks / dim[i].count * work.across[i];
	}
	work.blocks_a_task = work.blocks;
	if (grid->rows * size >= pb_copy_tuning.large)
		work.blocks_a_task =
			divide_up(pb_copy_tuning.turn, work.edge[0] * work.edge[1] * size);
	pb_parallel(divide_up(work.blocks, work.blocks_a_task), copy_blocks, &work);
}
