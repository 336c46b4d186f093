// SPDX-License-Identifier: MIT
/*
 * The libc calls by which the library allocates under its locks. The linker sends them here, for
 * the sake of programs that enter it by pinbuf_*() and not through our malloc().
 */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bypass.h"

thread_local_var unsigned int bypass_depth;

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
WRAP(int, pthread_create, (thread, attr, start, argument), pthread_t *thread,
     const pthread_attr_t *attr, void *(*start)(void *), void *argument)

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
