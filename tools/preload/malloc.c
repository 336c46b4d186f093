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

/* For a size that pinned memory should have served. If the system fails too, nothing is lost. */
static void *missed(void *ptr, size_t size)
{
	if (ptr)
		report_miss(size);
	return ptr;
}

static void *refused(void)
{
	report_refusal();
	errno = ENOMEM;
	return NULL;
}

/* What the program gets when pinned memory has failed it. */
#define INSTEAD(system_block, size) (is_strict() ? refused() : missed(system_block, size))

static void *allocate(size_t size)
{
	if (!wants_pinned(size))
		return SYSTEM_ALLOC(malloc, size);
	return pinned_alloc(0, size) ?: INSTEAD(SYSTEM_ALLOC(malloc, size), size);
}

static bool is_power_of_two(size_t value)
{
	return value && !(value & (value - 1));
}

/* What an odd alignment means is left to the system. */
static void *allocate_aligned(size_t alignment, size_t size)
{
	if (!wants_pinned(size) || !is_power_of_two(alignment))
		return SYSTEM_ALLOC(memalign, alignment, size);
	return pinned_alloc(alignment, size) ?:
					       INSTEAD(SYSTEM_ALLOC(memalign, alignment, size), size);
}

static void release(void *ptr)
{
	if (pinbuf_in_heap(ptr))
		pinned_free(ptr);
	else if (system_is_found())
		system_calls.free(ptr);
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
		return move(SYSTEM_ALLOC(malloc, size), size, ptr, old_size);
	return pinned_realloc(ptr, size) ?:
		       move(INSTEAD(SYSTEM_ALLOC(malloc, size), size), size, ptr, old_size);
}

static void *resize_system(void *ptr, size_t size)
{
	if (!wants_pinned(size))
		return SYSTEM_ALLOC(realloc, ptr, size);
	return move(pinned_alloc(0, size), size, ptr, the_system()->malloc_usable_size(ptr)) ?:
		       INSTEAD(SYSTEM_ALLOC(realloc, ptr, size), size);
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
		return SYSTEM_ALLOC(calloc, nmemb, size);
	ptr = pinned_alloc(0, total);
	return ptr ? memset(ptr, 0, total) : INSTEAD(SYSTEM_ALLOC(calloc, nmemb, size), total);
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
	return pinbuf_in_heap(ptr) ? pinbuf_usable_size(ptr) :
				     the_system()->malloc_usable_size(ptr);
}

EXPORT int malloc_trim(size_t pad)
{
	bool any = pinned_trim();

	return the_system()->malloc_trim(pad) || any;
}

/* From C23. A newer allocator's own would not know our blocks. */
EXPORT void free_sized(void *ptr, size_t size);
EXPORT void free_aligned_sized(void *ptr, size_t alignment, size_t size);

void free_sized(void *ptr, size_t size)
{
	free(ptr);
}

void free_aligned_sized(void *ptr, size_t alignment, size_t size)
{
	free(ptr);
}
