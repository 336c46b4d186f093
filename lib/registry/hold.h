/* SPDX-License-Identifier: MIT */
/* Holds, which put off the reuse of a block while something is still using it. */
#ifndef PB_REGISTRY_HOLD_H
#define PB_REGISTRY_HOLD_H

#include <stddef.h>

struct pb_hold;

/*
 * Keeps every live block around @ptr, and the buffers that own them, until pb_hold_put(). Sets
 * *@hold to NULL for memory that is not ours. Otherwise *@base and *@size are the bytes that all
 * those blocks have in common, so that one hold can serve many ranges. Returns 0 or -ENOMEM.
 */
int pb_hold_take(const void *ptr, struct pb_hold **hold, void **base, size_t *size);

/* Accepts NULL. It may free the block and so run the user's callbacks: hold no lock. */
void pb_hold_put(struct pb_hold *hold);

#endif
