// SPDX-License-Identifier: MIT
/* The malloc family, which C++'s new and delete call too. Edge cases behave as in glibc. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <pinbuf/malloc.h>

#include "control.h"
#include "pinned.h"
#include "report.h"
#include "system.h"

#define EXPORT __attribute__((visibility("default")))

/* For a size that pinned memory should have served. If the system fails too, nothing is lost. */
static void *missed(void *ptr, size_t size)
{
	if (ptr)
		report_miss(size);
	return ptr;
}

static void *allocate(size_t size)
{
	if (!wants_pinned(size))
		return system_malloc(size);
	return pinned_alloc(0, size) ?: missed(system_malloc(size), size);
}

static bool is_power_of_two(size_t value)
{
	return value && !(value & (value - 1));
}

/* What an odd alignment means is left to the system. */
static void *allocate_aligned(size_t alignment, size_t size)
{
	if (!wants_pinned(size) || !is_power_of_two(alignment))
		return system_memalign(alignment, size);
	return pinned_alloc(alignment, size) ?: missed(system_memalign(alignment, size), size);
}

static void release(void *ptr)
{
	if (pinbuf_in_heap(ptr))
		pinned_free(ptr);
	else
		system_free(ptr);
}

static void *move(void *to, size_t size, void *from, size_t old_size)
{
	if (to) {
		memcpy(to, from, size < old_size ? size : old_size);
		release(from);
	}
	return to;
}

static void *resize_pinned(void *ptr, size_t size)
{
	size_t old_size = pinned_size(ptr);

	if (!wants_pinned(size))
		return move(system_malloc(size), size, ptr, old_size);
	return pinned_realloc(ptr, size) ?:
		       move(missed(system_malloc(size), size), size, ptr, old_size);
}

static void *resize_system(void *ptr, size_t size)
{
	if (!wants_pinned(size))
		return system_realloc(ptr, size);
	return move(pinned_alloc(0, size), size, ptr, system_usable_size(ptr)) ?:
		       missed(system_realloc(ptr, size), size);
}

static void *resize(void *ptr, size_t size)
{
	if (!ptr)
		return allocate(size);
	if (!size) {
		release(ptr);
		return NULL;
	}
	return pinbuf_in_heap(ptr) ? resize_pinned(ptr, size) : resize_system(ptr, size);
}

EXPORT void *malloc(size_t size)
{
	return allocate(size);
}

EXPORT void free(void *ptr)
{
	if (ptr)
		release(ptr);
}

EXPORT void *calloc(size_t nmemb, size_t size)
{
	size_t total;
	void *ptr;

	if (__builtin_mul_overflow(nmemb, size, &total) || !wants_pinned(total))
		return system_calloc(nmemb, size);
	ptr = pinned_alloc(0, total);
	return ptr ? memset(ptr, 0, total) : missed(system_calloc(nmemb, size), total);
}

EXPORT void *realloc(void *ptr, size_t size)
{
	return resize(ptr, size);
}

EXPORT void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
	size_t total;

	if (__builtin_mul_overflow(nmemb, size, &total)) {
		errno = ENOMEM;
		return NULL;
	}
	return realloc(ptr, total);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
	return allocate_aligned(alignment, size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	return allocate_aligned(alignment, size);
}

EXPORT int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	void *ptr;

	if (!is_power_of_two(alignment) || alignment < sizeof(void *))
		return EINVAL;
	ptr = allocate_aligned(alignment, size);
	if (!ptr)
		return ENOMEM;
	*memptr = ptr;
	return 0;
}

EXPORT void *valloc(size_t size)
{
	return allocate_aligned(getpagesize(), size);
}

EXPORT void *pvalloc(size_t size)
{
	size_t page = getpagesize();

	if (size > SIZE_MAX - page) {
		errno = ENOMEM;
		return NULL;
	}
	return allocate_aligned(page, (size + page - 1) & ~(page - 1));
}

EXPORT size_t malloc_usable_size(void *ptr)
{
	return pinbuf_in_heap(ptr) ? pinbuf_usable_size(ptr) : system_usable_size(ptr);
}
