/* SPDX-License-Identifier: MIT */
/* A strided copy in its simplest form: equal rows, in as few dimensions as will do. */
#ifndef PB_COPY_GRID_H
#define PB_COPY_GRID_H

#include <pinbuf/copy.h>

#include "copy/step.h"

struct pb_dim {
	size_t count;
	size_t dst; /* strides in bytes; this one is never negative */
	uintptr_t src; /* modulo the address space */
};

struct pb_grid {
	struct pb_step first; /* the row that is written lowest */
	size_t rows;
	size_t dims;
	struct pb_dim dim[PINBUF_MAX_DIMS]; /* by rising stride in the destination */
	struct pb_bounds dst, src;
};

/* The arguments of pinbuf_copy_strided(). */
struct pb_strided {
	uintptr_t dst, src;
	const ptrdiff_t *dst_strides, *src_strides;
	const size_t *shape;
	size_t dims, item_size;
};

/* Checks all but overlaps. */
int pb_grid_fold(struct pb_grid *grid, const struct pb_strided *given);

struct pb_step pb_grid_row(const struct pb_grid *grid, size_t index);

/* True if each dimension steps over all of those before it, as in any slice of a real array. */
bool pb_grid_is_nested(const struct pb_grid *grid);

/* For a nested grid: fails if a row reads a byte that any row writes. */
int pb_grid_check_apart(const struct pb_grid *grid, struct pb_shift shift);

/* Copies block by block, on several threads if there is enough. */
void pb_grid_copy(const struct pb_grid *grid);

#endif
