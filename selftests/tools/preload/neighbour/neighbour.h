/* SPDX-License-Identifier: GPL-2.0 */
/* A C++ library that starts before libpinbuf-preload, and allocates in its fork handlers. */
#ifndef SELFTESTS_TOOLS_PRELOAD_NEIGHBOUR_H
#define SELFTESTS_TOOLS_PRELOAD_NEIGHBOUR_H

#include <pinbuf/base.h>

PINBUF_BEGIN_DECLS

char *neighbour_new(size_t size);
void *neighbour_new_aligned(size_t size, size_t alignment);
void neighbour_delete(char *ptr);
bool neighbour_new_throws(size_t size);

/* The lock is the one that its fork handlers take. */
void neighbour_allocate_under_lock(size_t size);
int neighbour_forks(void);

PINBUF_END_DECLS

#endif
