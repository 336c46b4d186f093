/* SPDX-License-Identifier: MIT */
/* The pinned heap as the malloc family needs it. All of these leave errno alone. */
#ifndef TOOLS_PRELOAD_PINNED_H
#define TOOLS_PRELOAD_PINNED_H

#include <stdbool.h>
#include <stddef.h>

/* NULL if the heap has no room, or had none a moment ago. */
void *pinned_alloc(size_t alignment, size_t size);
void *pinned_realloc(void *ptr, size_t size);

/* Both abort for a pointer that is not a live block, as libc would. */
size_t pinned_size(const void *ptr);
void pinned_free(void *ptr);

/* True if any memory went back to the kernel. */
bool pinned_trim(void);

/* From now on none of these makes a system call: nothing is allocated, and nothing given back. */
void pinned_freeze(void);

#endif
