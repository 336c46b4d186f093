// SPDX-License-Identifier: MIT
/*
 * jemalloc's own calls, which programs mix with malloc(). Some call sdallocx() wherever they find
 * it, so each must also work without jemalloc.
 */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <pinbuf/malloc.h>

#include "system.h"

#define MALLOCX_LG_ALIGN_MASK 0x3f
#define MALLOCX_ZERO 0x40

EXPORT void *rallocx(void *ptr, size_t size, int flags);
EXPORT size_t xallocx(void *ptr, size_t size, size_t extra, int flags);
EXPORT size_t sallocx(const void *ptr, int flags);
EXPORT void dallocx(void *ptr, int flags);
EXPORT void sdallocx(void *ptr, size_t size, int flags);

/* Stands for a call that was looked for in vain. */
static char absent;

static void *find(_Atomic(void *) *cache, const char *name)
{
	if (!*cache)
		*cache = dlsym(RTLD_NEXT, name) ?: &absent;
	return *cache == &absent ? NULL : *cache;
}

/* jemalloc's call if it is there and @ptr is not ours, or else NULL. */
#define THEIRS(name, ptr)                                                               \
	({                                                                              \
		static _Atomic(void *) cache;                                           \
		(__typeof__(name) *)(pinbuf_in_heap(ptr) ? NULL : find(&cache, #name)); \
	})

void *rallocx(void *ptr, size_t size, int flags)
{
	__typeof__(rallocx) *theirs = THEIRS(rallocx, ptr);
	size_t alignment = (size_t)1 << (flags & MALLOCX_LG_ALIGN_MASK), kept;
	char *block;

	if (theirs)
		return theirs(ptr, size, flags);
	block = memalign(alignment < sizeof(void *) ? sizeof(void *) : alignment, size);
	if (!block)
		return NULL;
	kept = malloc_usable_size(ptr) < size ? malloc_usable_size(ptr) : size;
	memcpy(block, ptr, kept);
	if (flags & MALLOCX_ZERO)
		memset(block + kept, 0, malloc_usable_size(block) - kept);
	free(ptr);
	return block;
}

/* To leave the size as it is, is always a right answer. */
size_t xallocx(void *ptr, size_t size, size_t extra, int flags)
{
	__typeof__(xallocx) *theirs = THEIRS(xallocx, ptr);

	return theirs ? theirs(ptr, size, extra, flags) : malloc_usable_size(ptr);
}

size_t sallocx(const void *ptr, int flags)
{
	return malloc_usable_size((void *)ptr);
}

void dallocx(void *ptr, int flags)
{
	__typeof__(dallocx) *theirs = THEIRS(dallocx, ptr);

	if (theirs)
		theirs(ptr, flags);
	else
		free(ptr);
}

void sdallocx(void *ptr, size_t size, int flags)
{
	dallocx(ptr, flags);
}
