/* SPDX-License-Identifier: MIT */
/* Structs that start with struct_size, so that they can grow between releases. */
#ifndef PB_BASE_SIZED_H
#define PB_BASE_SIZED_H

#include <stddef.h>

/*
 * Copies the caller's options, which may be NULL, to *@ours. What an older caller lacks is zero;
 * what a newer one adds must be.
 */
#define pb_sized_in(ours, theirs, name) pb_sized_copy_in(ours, sizeof(*(ours)), theirs, name)
/* Fills in as much of the caller's struct as it has, and zeroes what we do not know. */
#define pb_sized_out(theirs, ours, name) pb_sized_copy_out(theirs, ours, sizeof(*(ours)), name)

int pb_sized_copy_in(void *ours, size_t size, const void *theirs, const char *name);
int pb_sized_copy_out(void *theirs, const void *ours, size_t size, const char *name);

#endif
