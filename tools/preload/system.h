/* SPDX-License-Identifier: MIT */
/* The calls that the program would have reached without us: libc's, or a library's that it links. */
#ifndef TOOLS_PRELOAD_SYSTEM_H
#define TOOLS_PRELOAD_SYSTEM_H

#include <malloc.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

/* clang-format off */
#define SYSTEM_CALLS(X)								\
	X(mmap64) X(mremap) X(munmap) X(mprotect) X(madvise)			\
	X(mlock) X(munlock) X(munlockall) X(prctl) X(syscall)			\
	X(malloc) X(calloc) X(realloc) X(memalign) X(malloc_usable_size)	\
	X(malloc_trim) X(free)
/* clang-format on */

struct system_calls {
#define POINTER(name) __typeof__(name) *(name);
	SYSTEM_CALLS(POINTER)
#undef POINTER
};

extern struct system_calls system_calls;

/* False only for what the search itself allocates. */
bool find_system_calls(void);

static inline bool system_is_found(void)
{
	return system_calls.free || find_system_calls();
}

static inline const struct system_calls *the_system(void)
{
	system_is_found();
	return &system_calls;
}

/* For the allocators. Older versions of dlsym() call them, but get by without. */
#define SYSTEM_ALLOC(name, ...) (system_is_found() ? system_calls.name(__VA_ARGS__) : NULL)

#endif
