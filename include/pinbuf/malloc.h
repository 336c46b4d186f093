/* SPDX-License-Identifier: MIT */
/* The malloc family, on pinned memory. */
#ifndef PINBUF_MALLOC_H
#define PINBUF_MALLOC_H

#include <pinbuf/base.h>

PINBUF_BEGIN_DECLS

/**
 * pinbuf_malloc() - allocate a block from the default allocator
 * @size: its bytes; 0 gives a pointer that can be freed
 *
 * The block is aligned to 64 bytes, or to a page if @size is whole pages, and lies in one region.
 * A forked child gets a pageable copy.
 *
 * Return: the block, or NULL with ENOMEM at a limit, ENODEV or EACCES if the required guarantee
 * cannot be had here, EINVAL for a bad setting, or the error of a hook.
 */
void *pinbuf_malloc(size_t size);

/**
 * pinbuf_calloc() - allocate a zeroed array
 * @count: its elements
 * @size: the bytes of each
 *
 * Return: as pinbuf_malloc(); ENOMEM if the product overflows.
 */
void *pinbuf_calloc(size_t count, size_t size);

/**
 * pinbuf_aligned_alloc() - allocate an aligned block
 * @alignment: a power of two, or 0 for that of pinbuf_malloc()
 * @size: its bytes, which need not be a multiple of @alignment
 *
 * Return: as pinbuf_malloc(); EINVAL for a bad alignment.
 */
void *pinbuf_aligned_alloc(size_t alignment, size_t size);

/**
 * pinbuf_realloc() - resize a block, in place if possible
 * @ptr: a heap, scratch or plugged-in block; NULL allocates
 * @size: the new size; 0 gives an empty block, and does not free
 *
 * The block keeps its contents, its alignment and the heap or allocator that it came from. One
 * that moves to grow gets room for more, so growing in small steps takes linear time.
 *
 * Return: the block, or NULL with @ptr untouched: EINVAL as pinbuf_free(), else as pinbuf_malloc().
 */
void *pinbuf_realloc(void *ptr, size_t size);

/**
 * pinbuf_free() - free a block, from any thread
 * @ptr: a heap, scratch or plugged-in block; NULL does nothing
 *
 * A block that a copy or a fence still holds is not reused until they end.
 *
 * Return: 0; -EINVAL, with no harm done, for a block that is already free, an interior or foreign
 * pointer, or the bytes of a buffer.
 */
int pinbuf_free(void *ptr);

/**
 * pinbuf_usable_size() - the bytes that a block may hold
 * @ptr: any address; it is never read through
 *
 * That is the size asked for, so lookups, copies and debuggers agree with it. This is quick for
 * foreign pointers too, and sets no error.
 *
 * Return: the size; 0 if @ptr is not the start of a heap, scratch or plugged-in block.
 */
size_t pinbuf_usable_size(const void *ptr);

/**
 * pinbuf_in_heap() - tell quickly whether an address lies in the memory of some heap
 * @ptr: any address; it is never read through
 *
 * For code that mixes allocators and must pick the right free function.
 *
 * Return: true for any byte that heap and scratch blocks are cut from, live or not.
 */
bool pinbuf_in_heap(const void *ptr);

/**
 * pinbuf_trim() - give idle memory back to the kernel
 *
 * This empties every thread's cache and the scratch pools, and releases each region without a
 * live block, but for reserved ones. Allocations do it themselves before they fail.
 *
 * Return: the bytes given back.
 */
size_t pinbuf_trim(void);

PINBUF_END_DECLS

#endif
