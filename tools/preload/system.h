/* SPDX-License-Identifier: MIT */
/* The allocator that the program would have had: libc's, or one that it links. */
#ifndef TOOLS_PRELOAD_SYSTEM_H
#define TOOLS_PRELOAD_SYSTEM_H

#include <stddef.h>

void *system_malloc(size_t size);
void *system_calloc(size_t count, size_t size);
void *system_realloc(void *ptr, size_t size);
void *system_memalign(size_t alignment, size_t size);
size_t system_usable_size(void *ptr);
void system_free(void *ptr);

#endif
