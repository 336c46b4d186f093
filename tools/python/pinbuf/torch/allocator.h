/* SPDX-License-Identifier: MIT */
/* What allocator.cpp needs of the library that Python uses, which is not known until run time. */
#ifndef PINBUF_TORCH_ALLOCATOR_H
#define PINBUF_TORCH_ALLOCATOR_H

#include <stdbool.h>
#include <stddef.h>

struct pinbuf_heap;

struct allocator_library {
	void *(*heap_alloc)(struct pinbuf_heap *heap, size_t alignment, size_t size);
	int (*free)(void *ptr);
	size_t (*heap_trim)(struct pinbuf_heap *heap);
	const char *(*last_error)(void);
	int (*gpu_refusal)(void);
	struct pinbuf_heap *pinned_heap;
	struct pinbuf_heap *cpu_heap; /* or NULL, to leave torch's CPU allocator alone */
	bool strict; /* a refusal is an error, and torch's own allocators do not step in */
};

#endif
