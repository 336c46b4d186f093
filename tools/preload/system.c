// SPDX-License-Identifier: MIT
/* The allocator that the program would have had: libc's, or one that it links. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdbool.h>

#include "system.h"

/* Found at the first allocation, which comes before a second thread, as starting one allocates. */
static struct {
	__typeof__(malloc) *malloc;
	__typeof__(calloc) *calloc;
	__typeof__(realloc) *realloc;
	__typeof__(memalign) *memalign;
	__typeof__(malloc_usable_size) *usable_size;
	__typeof__(free) *free;
} next;

/* Older versions of dlsym() allocate, but get by without. */
static bool find_next(void)
{
	static volatile bool searching;

	if (searching)
		return false;
	searching = true;
	next.malloc = dlsym(RTLD_NEXT, "malloc");
	next.calloc = dlsym(RTLD_NEXT, "calloc");
	next.realloc = dlsym(RTLD_NEXT, "realloc");
	next.memalign = dlsym(RTLD_NEXT, "memalign");
	next.usable_size = dlsym(RTLD_NEXT, "malloc_usable_size");
	next.free = dlsym(RTLD_NEXT, "free");
	return next.free;
}

static bool ready(void)
{
	return next.free || find_next();
}

void *system_malloc(size_t size)
{
	return ready() ? next.malloc(size) : NULL;
}

void *system_calloc(size_t count, size_t size)
{
	return ready() ? next.calloc(count, size) : NULL;
}

void *system_realloc(void *ptr, size_t size)
{
	return ready() ? next.realloc(ptr, size) : NULL;
}

void *system_memalign(size_t alignment, size_t size)
{
	return ready() ? next.memalign(alignment, size) : NULL;
}

size_t system_usable_size(void *ptr)
{
	return ready() ? next.usable_size(ptr) : 0;
}

void system_free(void *ptr)
{
	if (ready())
		next.free(ptr);
}
