/* SPDX-License-Identifier: MIT */
/* Reserving address space, with no memory behind it. munmap() gives it back. */
#ifndef PB_BASE_ADDRESSES_H
#define PB_BASE_ADDRESSES_H

#include <stdbool.h>
#include <stddef.h>

/* Sizes, addresses and alignments are whole pages. None of these sets an error text. */

/* NULL if there is no room. */
char *pb_reserve_aligned(size_t size, size_t alignment);

/* False if anything is mapped there. */
bool pb_reserve_at(void *start, size_t size);

/* Replaces whatever is mapped there. */
bool pb_reserve_over(void *start, size_t size);

#endif
