// SPDX-License-Identifier: MIT
/*
 * The libc calls by which the library allocates under its locks, or changes its own pages. The
 * linker sends them here, for the sake of programs that enter it by pinbuf_*() and not through our
 * malloc().
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "bypass.h"
#include "driver.h"

thread_local_var unsigned int bypass_depth;
bool threads_are_wanted;

#define WRAP(type, name, arguments, ...)                  \
	__typeof__(name) __real_##name, __wrap_##name;    \
	type __wrap_##name(__VA_ARGS__)                   \
	{                                                 \
		return BYPASSED(__real_##name arguments); \
	}

WRAP(void *, malloc, (size), size_t size)
WRAP(void *, calloc, (count, size), size_t count, size_t size)
WRAP(void *, realloc, (ptr, size), void *ptr, size_t size)
WRAP(void *, reallocarray, (ptr, count, size), void *ptr, size_t count, size_t size)
WRAP(void *, aligned_alloc, (alignment, size), size_t alignment, size_t size)
WRAP(int, posix_memalign, (ptr, alignment, size), void **ptr, size_t alignment, size_t size)
WRAP(char *, strdup, (text), const char *text)
WRAP(int, vasprintf, (text, format, args), char **text, const char *format, va_list args)
WRAP(int, pthread_setspecific, (key, value), pthread_key_t key, const void *value)
WRAP(void *, mmap64, (start, size, protection, flags, fd, offset), void *start, size_t size,
     int protection, int flags, int fd, off64_t offset)
WRAP(int, munmap, (start, size), void *start, size_t size)
WRAP(int, mprotect, (start, size, protection), void *start, size_t size, int protection)
WRAP(int, madvise, (start, size, advice), void *start, size_t size, int advice)

/* What _FORTIFY_SOURCE makes of vasprintf(). */
int __vasprintf_chk(char **text, int flag, const char *format, va_list args);
WRAP(int, __vasprintf_chk, (text, flag, format, args), char **text, int flag, const char *format,
     va_list args)

__typeof__(qsort) __real_qsort, __wrap_qsort;

void __wrap_qsort(void *base, size_t count, size_t size, int (*compare)(const void *, const void *))
{
	bypass_depth++;
	__real_qsort(base, count, size, compare);
	bypass_depth--;
}

__typeof__(pthread_create) __real_pthread_create, __wrap_pthread_create;

/*
 * A program without threads may count on that, as unshare() and many sandboxes do. The library
 * does its work on the calling thread if it cannot start another.
 */
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*start)(void *),
			  void *argument)
{
	if (bypass_depth && !threads_are_wanted)
		return EAGAIN;
	return BYPASSED(__real_pthread_create(thread, attr, start, argument));
}

/* The library's dlopen(), by which it loads GPU drivers. */
__typeof__(dlopen) __real_pb_dlopen, __wrap_pb_dlopen;

void *__wrap_pb_dlopen(const char *name, int flags)
{
	void *library;

	note_driver_search();
	library = BYPASSED(__real_pb_dlopen(name, flags));
	if (library)
		watch_for_driver();
	return library;
}
