/* SPDX-License-Identifier: MIT */
/* Heaps as objects, beside the two default ones. */
#ifndef PINBUF_HEAP_H
#define PINBUF_HEAP_H

#include <pinbuf/region.h>
#include <pinbuf/registry.h>

PINBUF_BEGIN_DECLS

struct pinbuf_fence;

/**
 * struct pinbuf_heap_opts - how to make a heap
 * @struct_size: sizeof(struct pinbuf_heap_opts)
 * @name: for statistics and "pinbuf list"; cut to 31 bytes
 * @memory: shared or private; the default is private
 * @flags: of enum pinbuf_region_flags, for each of its regions
 * @node: the NUMA node, with one of the node flags
 * @limit: the most bytes that it may hold; the default is no limit
 * @max_region: its largest region, and so its largest block; the default is 512 GiB
 * @idle_limit: the most bytes in empty regions; the default is pinbuf_set_idle_limit()'s
 */
struct pinbuf_heap_opts {
	size_t struct_size;
	const char *name;
	enum pinbuf_memory memory;
	unsigned int flags;
	uint64_t node;
	uint64_t limit;
	uint64_t max_region;
	uint64_t idle_limit;
};

/**
 * pinbuf_heap_create() - make a heap, which holds nothing until it is used
 * @opts: may be NULL
 *
 * Return: the heap, or NULL with EINVAL, ENOMEM, or ENOSPC when 1,000 heaps exist.
 */
struct pinbuf_heap *pinbuf_heap_create(const struct pinbuf_heap_opts *opts);

/**
 * pinbuf_heap_destroy() - free a heap and all its blocks
 * @heap: no other thread may be using it; NULL and the default heaps are left alone
 * @report: called for each block that is still live, before it is freed; may be NULL
 * @context: for @report
 *
 * Buffers, and blocks that a copy or a fence holds, are reported too, but keep their regions until
 * they go. The heap's hooks hear of those regions then.
 *
 * Return: the number of blocks that were still live.
 */
size_t pinbuf_heap_destroy(struct pinbuf_heap *heap, pinbuf_block_fn report, void *context);

/**
 * pinbuf_default_heap() - one of the two heaps that always exist
 * @memory: PINBUF_MEMORY_SHARED for that of buffers; otherwise that of pinbuf_malloc() and scratch
 *
 * Return: the heap.
 */
struct pinbuf_heap *pinbuf_default_heap(enum pinbuf_memory memory);

/**
 * pinbuf_heap_alloc() - allocate a block from a heap
 * @heap: the heap
 * @alignment: as for pinbuf_aligned_alloc()
 * @size: its bytes
 *
 * Return: a block for pinbuf_realloc() and pinbuf_free(), or NULL as pinbuf_aligned_alloc().
 */
void *pinbuf_heap_alloc(struct pinbuf_heap *heap, size_t alignment, size_t size);

/**
 * pinbuf_heap_reserve() - add memory to a heap ahead of need, on several threads
 * @heap: the heap
 * @size: the bytes to add: one region, unless the heap's largest is smaller
 *
 * Allocations that fit then make no system call, but for each thread's first. The memory stays
 * until pinbuf_heap_trim(), or until this heap could not serve a block otherwise.
 *
 * Return: 0; or with nothing added, an error as from pinbuf_malloc(), or -EAGAIN while the module
 * cannot be opened for a passing reason.
 */
int pinbuf_heap_reserve(struct pinbuf_heap *heap, size_t size);

/**
 * pinbuf_heap_reserve_async() - pinbuf_heap_reserve() in the background
 * @heap: the heap, which may be used meanwhile
 * @size: the bytes to add
 *
 * Return: a fence that carries the result, or NULL with ENOMEM or EINVAL.
 */
struct pinbuf_fence *pinbuf_heap_reserve_async(struct pinbuf_heap *heap, size_t size);

/**
 * pinbuf_heap_trim() - give one heap's empty regions back, reserved ones too
 * @heap: the heap
 *
 * Return: the bytes given back.
 */
size_t pinbuf_heap_trim(struct pinbuf_heap *heap);

/**
 * pinbuf_unpin_region() - turn the region around a block into ordinary memory
 * @ptr: any byte of a live block of a private heap
 *
 * Call this before replacing any of a block's pages, as mremap(), MAP_FIXED and MADV_DONTNEED do:
 * a pin and a device would stay with the old ones. Hooks are detached, so no device may be using
 * the region. All its blocks become pageable, nothing more is allocated from it, and it is unmapped
 * when the last is freed. Leave no hole in it meanwhile.
 *
 * Return: 0; -EINVAL for any other memory; -EDEADLK from inside a hook's callback.
 */
int pinbuf_unpin_region(const void *ptr);

PINBUF_END_DECLS

#endif
