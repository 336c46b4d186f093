// SPDX-License-Identifier: MIT
/* Copies a grid's rows in two-dimensional blocks, so that a transposition stays in the cache. */
#include <string.h>

#include "base/workers.h"
#include "copy/cpu.h"
#include "copy/grid.h"

#define LINE ((size_t)PB_CACHE_LINE)
#define BLOCK_BYTES (64 * PB_KIB)
#define STAGE_BYTES (32 * PB_KIB)
/* What a transposed block writes in one run. Longer runs leave too little for each that it reads. */
#define WRITTEN_RUN ((size_t)256)
/* The edge of a transposed block whose items fill lines by themselves. */
#define LONG_ITEMS 64
/* A row that is copied by itself takes as long as this many bytes, however short it is. */
#define LEAST_ROW_COST ((size_t)8)

/* A block is edge[0] by edge[1] rows of the first two dimensions. */
struct blocking {
	struct pb_grid grid;
	size_t edge[2];
	size_t across[2]; /* blocks along each of the two */
	size_t blocks, blocks_a_task;
	/* The rest is for a transposition of short items, and otherwise zero. */
	const struct pb_vectors *vectors;
	size_t skew; /* the rows that the first block lacks, so that the others start on a line */
	bool streams;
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

/* Reads a block along the source's lines, into a stage where it lies as in the destination. */
static void fill_stage(const struct blocking *work, struct pb_step first, const struct pb_dim *part,
		       size_t pitch)
{
	struct pb_tile tile = { first, pitch, part[0].src, part[0].count, part[1].count };

	if (part[1].src != first.size || !work->vectors->transpose ||
	    !work->vectors->transpose(&tile))
		copy_rows_of_any_size(first, (struct pb_dim){ part[1].count, pitch, part[1].src },
				      (struct pb_dim){ part[0].count, first.size, part[0].src });
}

static void drain_stage(const struct blocking *work, struct pb_step first,
			const struct pb_dim *part, size_t pitch)
{
	struct pb_step run = { first.src, first.dst, part[0].count * first.size };
	struct pb_step runs[2 * STAGE_BYTES / WRITTEN_RUN];
	size_t count = part[1].count;

	if (part[1].dst == run.size && pitch == run.size) {
		run.size *= count;
		count = 1;
	}
	if (!work->streams || part[0].dst != first.size || count > ARRAY_SIZE(runs)) {
		copy_rows_of_any_size(first,
				      (struct pb_dim){ part[0].count, part[0].dst, first.size },
				      (struct pb_dim){ part[1].count, part[1].dst, pitch });
		return;
	}
	for (size_t i = 0; i < count; i++)
		runs[i] = pb_step_shifted(run, (struct pb_shift){ i * pitch, i * part[1].dst });
	work->vectors->stream(runs, count);
}

/*
 * Lines that are a power of two apart compete for one set of the cache. By way of a stage, each
 * side's lines are used up one at a time; the stage's own rows are padded to avoid the same fate.
 */
static pb_noinline void copy_through_stage(const struct blocking *work, struct pb_step first,
					   const struct pb_dim *part)
{
	_Alignas(LINE) char stage[STAGE_BYTES + STAGE_BYTES / WRITTEN_RUN * LINE];
	size_t pitch = part[0].count * first.size;

	if (pitch % WRITTEN_RUN == 0)
		pitch += LINE;
	fill_stage(work, (struct pb_step){ first.src, (uintptr_t)stage, first.size }, part, pitch);
	drain_stage(work, (struct pb_step){ (uintptr_t)stage, first.dst, first.size }, part, pitch);
}

static void copy_block(const struct blocking *work, size_t index)
{
	const struct pb_dim *dim = work->grid.dim;
	struct pb_dim part[2] = { dim[0], dim[1] };
	struct pb_step first;
	size_t start[2];

	/* Successive blocks of a transposition follow the source, so that the CPU reads ahead. */
	for (size_t turn = 0; turn < 2; turn++) {
		size_t i = work->vectors ? 1 - turn : turn, place = index % work->across[i];
		size_t end = (place + 1) * work->edge[i] - (i ? 0 : work->skew);

		start[i] = place ? end - work->edge[i] : 0;
		part[i].count = pb_min(end, dim[i].count) - start[i];
		index /= work->across[i];
	}
	first = pb_grid_row(&work->grid,
			    start[0] + dim[0].count * (start[1] + dim[1].count * index));
	if (work->vectors)
		copy_through_stage(work, first, part);
	else
		copy_rows_of_any_size(first, part[0], part[1]);
}

static void copy_blocks(void *context, size_t task)
{
	const struct blocking *work = context;
	size_t first = task * work->blocks_a_task;

	for (size_t i = 0; i < pb_min(work->blocks_a_task, work->blocks - first); i++)
		copy_block(work, first + i);
	if (work->streams)
		pb_end_streaming();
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

static void choose_edges(struct blocking *work)
{
	const struct pb_dim *dim = work->grid.dim;
	size_t size = work->grid.first.size, most = pb_max(BLOCK_BYTES / size, 1), edge;

	if (!pair_transposed_dims(&work->grid)) {
		edge = most;
	} else if (size >= LINE) {
		edge = pb_min(most, LONG_ITEMS);
	} else {
		most = STAGE_BYTES / size;
		/* With few channels, the runs grow to fill the stage. */
		edge = pb_max(WRITTEN_RUN / size, pb_align_down(most / dim[1].count, LINE));
		work->vectors = pb_copy_vectors();
		work->streams = pb_copy_streams(work->grid.rows * size);
		if (work->streams && edge < dim[0].count)
			work->skew = work->grid.first.dst % LINE / size;
	}
	work->edge[0] = pb_min(edge, dim[0].count);
	work->edge[1] = pb_min(most / work->edge[0], dim[1].count);
}

void pb_grid_copy(const struct pb_grid *grid)
{
	struct blocking work = { .grid = *grid, .blocks = grid->rows };
	const struct pb_dim *dim = work.grid.dim;
	size_t cost = grid->first.size;

	while (work.grid.dims < 2)
		work.grid.dim[work.grid.dims++] = (struct pb_dim){ .count = 1 };
	choose_edges(&work);
	for (size_t i = 0; i < 2; i++) {
		work.across[i] = divide_up(dim[i].count + (i ? 0 : work.skew), work.edge[i]);
		work.blocks = work.blocks / dim[i].count * work.across[i];
	}
	work.blocks_a_task = work.blocks;
	if (!work.vectors)
		cost = pb_max(cost, LEAST_ROW_COST);
	if (grid->rows >= divide_up(pb_copy_tuning.large, cost))
		work.blocks_a_task =
			divide_up(pb_copy_tuning.turn, work.edge[0] * work.edge[1] * cost);
	pb_parallel(divide_up(work.blocks, work.blocks_a_task), copy_blocks, &work);
}
