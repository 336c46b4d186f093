/* SPDX-License-Identifier: MIT */
/* Copies in one call: between scattered segments, between strided arrays, and fills. */
#ifndef PINBUF_COPY_H
#define PINBUF_COPY_H

#include <sys/uio.h>

#include <pinbuf/base.h>

PINBUF_BEGIN_DECLS

/* The most segments, each a start and a length, on one side of a copy. */
#define PINBUF_MAX_COPY_REGIONS (1 << 24)
/* The most dimensions of a strided copy. */
#define PINBUF_MAX_DIMS 8

/**
 * pinbuf_copyv() - copy from one list of segments to another
 * @dst: the segments to fill, in order
 * @ndst: how many
 * @src: the segments to read, in order; they may overlap each other
 * @nsrc: how many
 * @bytes: how much to copy; what a list holds beyond that is ignored
 *
 * Segments may be any memory, of any length and in any order of addresses. Large copies use the
 * worker threads, and stores that bypass the cache. The lists themselves must not lie in a
 * destination. After an error, no byte has been written.
 *
 * Return: 0; -EINVAL if a side is too short or has a segment at NULL, or if a destination overlaps
 * a source or another destination; -E2BIG past PINBUF_MAX_COPY_REGIONS; -ENOMEM.
 */
int pinbuf_copyv(const struct iovec *dst, size_t ndst, const struct iovec *src, size_t nsrc,
		 size_t bytes);

/**
 * pinbuf_copy() - copy all of one buffer to the start of another
 * @dst: at least as long as @src; slice it to copy elsewhere
 * @src: the bytes
 *
 * Return: as pinbuf_copyv(); -EACCES if @dst is read-only; the error of a lazy buffer's load.
 */
int pinbuf_copy(struct pinbuf *dst, struct pinbuf *src);

/**
 * pinbuf_copy_strided() - copy an n-dimensional array, or a tile of one
 * @dst: the destination's item at index 0, ..., 0
 * @dst_strides: the bytes from one item to the next in each dimension, which may be negative;
 *               NULL if the items are packed, with the last dimension varying fastest
 * @src: the source's item at index 0, ..., 0
 * @src_strides: as @dst_strides; a stride of 0 repeats the source
 * @shape: the number of items in each dimension
 * @dims: the number of dimensions; 0 copies one item
 * @item_size: the bytes in an item
 *
 * Dimensions that are contiguous on both sides are folded into one, and a transposition goes
 * in small tiles. The two sides may interleave, as two tiles of one matrix do.
 *
 * Return: 0; -EINVAL for NULL, or if an item of @dst overlaps any other item; -E2BIG past
 * PINBUF_MAX_DIMS; -EOVERFLOW if a side does not fit in the address space; -ENOMEM.
 */
int pinbuf_copy_strided(void *dst, const ptrdiff_t *dst_strides, const void *src,
			const ptrdiff_t *src_strides, const size_t *shape, size_t dims,
			size_t item_size);

/**
 * struct pinbuf_rows - an array of equal rows, and which of them a copy takes
 * @struct_size: sizeof(struct pinbuf_rows)
 * @base: row 0
 * @count: the rows that the array has
 * @pitch: the bytes from one row to the next, which may be negative
 * @index: a row number, from 0 to @count - 1, for each row to copy; NULL for 0, 1, 2 and so on
 */
struct pinbuf_rows {
	size_t struct_size;
	void *base;
	size_t count;
	ptrdiff_t pitch;
	const int64_t *index;
};

/**
 * pinbuf_copy_rows() - gather or scatter rows by index, as for a KV cache or an embedding table
 * @dst: the rows to fill; none may be named twice
 * @src: the rows to read, which may be others of the same array
 * @count: how many rows to copy
 * @row_size: the bytes in each
 *
 * After an error, no byte has been written.
 *
 * Return: 0; -ERANGE if a row lies outside its array; -EINVAL for NULL, or if a row to fill
 * overlaps any other row or an index; -E2BIG past PINBUF_MAX_COPY_REGIONS; -EOVERFLOW; -ENOMEM.
 */
int pinbuf_copy_rows(const struct pinbuf_rows *dst, const struct pinbuf_rows *src, size_t count,
		     size_t row_size);

/**
 * pinbuf_index() - find an item in a packed array whose last dimension varies fastest
 * @index: the item's place in each dimension; NULL if only @total is wanted
 * @shape: the number of items in each dimension
 * @dims: the number of dimensions
 * @item_size: the bytes in an item; 1 to count in items
 * @offset: receives the item's offset, or 0 without @index; may be NULL
 * @total: receives the array's size; may be NULL
 *
 * Return: 0; -ERANGE if @index lies outside @shape; -EOVERFLOW if the size does not fit in a
 * size_t; -EINVAL.
 */
int pinbuf_index(const size_t *index, const size_t *shape, size_t dims, size_t item_size,
		 size_t *offset, size_t *total);

/**
 * pinbuf_fill() - repeat a pattern over a range
 * @dst: the range
 * @size: its bytes; the last repeat is cut short if need be
 * @pattern: the bytes to repeat, such as one float; they may lie in @dst
 * @pattern_size: how many, not 0
 *
 * Return: 0, or -EINVAL.
 */
int pinbuf_fill(void *dst, size_t size, const void *pattern, size_t pattern_size);

PINBUF_END_DECLS

#endif
