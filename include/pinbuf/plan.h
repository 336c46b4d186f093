/* SPDX-License-Identifier: MIT */
/* Plans: copies that are checked once, and then inspected, run or queued many times. */
#ifndef PINBUF_PLAN_H
#define PINBUF_PLAN_H

#include <pinbuf/copy.h>

PINBUF_BEGIN_DECLS

struct pinbuf_plan;

/**
 * struct pinbuf_step - one contiguous transfer
 * @src: where it reads
 * @dst: where it writes
 * @size: its bytes, never 0
 */
struct pinbuf_step {
	const void *src;
	void *dst;
	size_t size;
};

/**
 * enum pinbuf_plan_flags - options for a plan
 * @PINBUF_PLAN_UNMERGED: keep the steps as the segments cut them, and in the order of the lists
 * @PINBUF_PLAN_OFFSETS: the addresses are offsets from two bases, which each run must give
 * @PINBUF_PLAN_DEVICE_DST: the destination's addresses are a device's, so only an engine can run it
 * @PINBUF_PLAN_DEVICE_SRC: the same for the source
 *
 * A device's addresses are never taken to overlap the host's.
 */
enum pinbuf_plan_flags {
	PINBUF_PLAN_UNMERGED = 1 << 0,
	PINBUF_PLAN_OFFSETS = 1 << 1,
	PINBUF_PLAN_DEVICE_DST = 1 << 2,
	PINBUF_PLAN_DEVICE_SRC = 1 << 3,
};

/**
 * struct pinbuf_plan_opts - how to make a plan
 * @struct_size: sizeof(struct pinbuf_plan_opts)
 * @dst_base: the address that a new base for the destination replaces. The default is the lowest
 *            that is written; for a strided plan, its first item; with PINBUF_PLAN_OFFSETS, 0.
 * @src_base: the same for the source
 * @flags: of enum pinbuf_plan_flags
 */
struct pinbuf_plan_opts {
	size_t struct_size;
	void *dst_base;
	const void *src_base;
	uint64_t flags;
};

/**
 * pinbuf_plan_new() - plan a copy between two lists of segments
 * @dst: as for pinbuf_copyv()
 * @ndst: as for pinbuf_copyv()
 * @src: as for pinbuf_copyv()
 * @nsrc: as for pinbuf_copyv()
 * @bytes: as for pinbuf_copyv()
 * @opts: may be NULL
 *
 * The steps are sorted by source, and merged wherever both sides are adjacent. This is arithmetic
 * alone: no address is touched, and 0 is as good as any. The lists are not needed afterwards.
 *
 * Return: a plan with one reference, which never changes; or NULL, with an error of pinbuf_copyv().
 */
struct pinbuf_plan *pinbuf_plan_new(const struct iovec *dst, size_t ndst, const struct iovec *src,
				    size_t nsrc, size_t bytes, const struct pinbuf_plan_opts *opts);

/**
 * struct pinbuf_side - the segments on one side of a copy: set one of the three lists
 * @struct_size: sizeof(struct pinbuf_side)
 * @count: the length of the list
 * @regions: the segments, as starts and lengths
 * @buffers: buffers or slices
 * @pointers: the starts of segments of equal length, as in the page table of a KV cache
 * @region_size: that length
 */
struct pinbuf_side {
	size_t struct_size;
	size_t count;
	const struct iovec *regions;
	struct pinbuf *const *buffers;
	void *const *pointers;
	size_t region_size;
};

/**
 * pinbuf_plan_sides() - plan a copy between buffers, pointer tables or segments, in any mix
 * @dst: the destination
 * @src: the source
 * @bytes: how much to copy
 * @opts: may be NULL
 *
 * The plan keeps a reference to each buffer that it uses, and loads those that are lazy.
 *
 * Return: as pinbuf_plan_new(); NULL with EACCES if a buffer to be written is read-only, or with
 * the error of a load.
 */
struct pinbuf_plan *pinbuf_plan_sides(const struct pinbuf_side *dst, const struct pinbuf_side *src,
				      size_t bytes, const struct pinbuf_plan_opts *opts);

/**
 * pinbuf_plan_strided() - plan a strided copy
 * @dst: as for pinbuf_copy_strided()
 * @dst_strides: as for pinbuf_copy_strided()
 * @src: as for pinbuf_copy_strided()
 * @src_strides: as for pinbuf_copy_strided()
 * @shape: as for pinbuf_copy_strided()
 * @dims: as for pinbuf_copy_strided()
 * @item_size: as for pinbuf_copy_strided()
 * @opts: may be NULL; PINBUF_PLAN_UNMERGED does not apply
 *
 * Its steps are the rows that remain after folding. They are worked out when asked for, so the
 * plan is small whatever the shape.
 *
 * Return: as pinbuf_plan_new(), with an error of pinbuf_copy_strided().
 */
struct pinbuf_plan *pinbuf_plan_strided(void *dst, const ptrdiff_t *dst_strides, const void *src,
					const ptrdiff_t *src_strides, const size_t *shape,
					size_t dims, size_t item_size,
					const struct pinbuf_plan_opts *opts);

/**
 * pinbuf_plan_rows() - plan a gather or scatter of rows, to run again or on a queue
 * @dst: as for pinbuf_copy_rows(); the indices are not needed afterwards
 * @src: as for pinbuf_copy_rows()
 * @count: as for pinbuf_copy_rows()
 * @row_size: as for pinbuf_copy_rows()
 * @opts: may be NULL. Each row is a step, and the default bases are those of the arrays.
 *
 * Return: as pinbuf_plan_new(), with an error of pinbuf_copy_rows().
 */
struct pinbuf_plan *pinbuf_plan_rows(const struct pinbuf_rows *dst, const struct pinbuf_rows *src,
				     size_t count, size_t row_size,
				     const struct pinbuf_plan_opts *opts);

/**
 * pinbuf_plan_bytes() - the size of a plan's copy
 * @plan: the plan
 *
 * Return: the bytes that one run writes; 0 for NULL.
 */
size_t pinbuf_plan_bytes(const struct pinbuf_plan *plan);

/**
 * pinbuf_plan_count() - the length of a plan
 * @plan: the plan
 *
 * Return: the number of its steps; 0 for NULL.
 */
size_t pinbuf_plan_count(const struct pinbuf_plan *plan);

/**
 * pinbuf_plan_steps() - read some of a plan's steps
 * @plan: the plan
 * @first: the number of the first step to read
 * @steps: receives them
 * @room: the most to read
 *
 * Return: the number read, which is less than @room only at the end of the plan.
 */
size_t pinbuf_plan_steps(const struct pinbuf_plan *plan, size_t first, struct pinbuf_step *steps,
			 size_t room);

/**
 * pinbuf_plan_run() - do a plan's copy on the CPU, now
 * @plan: the plan
 *
 * Return: 0; -EINVAL if it holds offsets, a device's addresses or NULL.
 */
int pinbuf_plan_run(const struct pinbuf_plan *plan);

/**
 * pinbuf_plan_run_at() - do a plan's copy against new base addresses
 * @plan: the plan, which is not changed
 * @dst_base: replaces the destination's base, and moves each of its addresses by as much; NULL
 *            leaves them where they are
 * @src_base: the same for the source
 *
 * Return: as pinbuf_plan_run(); -EINVAL also if the sides would overlap; -ENOMEM.
 */
int pinbuf_plan_run_at(const struct pinbuf_plan *plan, void *dst_base, const void *src_base);

/**
 * pinbuf_plan_ref() - take a reference to a plan
 * @plan: may be NULL
 *
 * Return: @plan.
 */
struct pinbuf_plan *pinbuf_plan_ref(struct pinbuf_plan *plan);

/**
 * pinbuf_plan_unref() - drop a reference to a plan; a queue has its own while it needs one
 * @plan: may be NULL
 */
void pinbuf_plan_unref(struct pinbuf_plan *plan);

PINBUF_END_DECLS

#endif
