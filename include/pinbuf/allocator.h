/* SPDX-License-Identifier: MIT */
/* Plug-in allocators, behind the malloc family and scratch. */
#ifndef PINBUF_ALLOCATOR_H
#define PINBUF_ALLOCATOR_H

#include <pinbuf/base.h>

PINBUF_BEGIN_DECLS

/**
 * enum pinbuf_role - which allocator is meant
 * @PINBUF_ROLE_DEFAULT: that of pinbuf_malloc() and its family
 * @PINBUF_ROLE_SCRATCH: that of pinbuf_scratch_alloc(), which follows the default unless set
 */
enum pinbuf_role {
	PINBUF_ROLE_DEFAULT,
	PINBUF_ROLE_SCRATCH,
};

/**
 * struct pinbuf_allocator - somebody else's allocator: give one pair of functions
 * @struct_size: sizeof(struct pinbuf_allocator)
 * @malloc_fn: like malloc(); any alignment will do
 * @free_fn: like free(); NULL if freeing does nothing
 * @context_malloc_fn: like @malloc_fn, with @context
 * @context_free_fn: like @free_fn, with @context
 * @context: for the second pair
 *
 * To draw on pinned memory, the functions call pinbuf_heap_alloc(), not pinbuf_malloc().
 */
struct pinbuf_allocator {
	size_t struct_size;
	void *(*malloc_fn)(size_t size);
	void (*free_fn)(void *ptr);
	void *(*context_malloc_fn)(void *context, size_t size);
	void (*context_free_fn)(void *context, void *ptr);
	void *context;
};

/**
 * pinbuf_set_allocator() - plug an allocator in
 * @role: where
 * @allocator: copied; NULL, or one without functions, restores the library's
 *
 * Its blocks get the library's alignment, lookup and realloc, and report the guarantee that their
 * memory has; PINBUF_REQUIRE does not apply. Each goes back to the allocator that made it, which
 * must last until then.
 *
 * Return: 0; -EINVAL if the pairs are mixed or there is only a free function.
 */
int pinbuf_set_allocator(enum pinbuf_role role, const struct pinbuf_allocator *allocator);

/**
 * pinbuf_get_allocator() - read what was plugged in, in a form that restores it
 * @role: where
 * @allocator: receives it; no functions if nothing is set for @role
 *
 * Return: 0, or -EINVAL.
 */
int pinbuf_get_allocator(enum pinbuf_role role, struct pinbuf_allocator *allocator);

PINBUF_END_DECLS

#endif
