/* SPDX-License-Identifier: MIT */
/* Sorting a pointer by who made it. */
#ifndef PB_ALLOC_FRONT_FREE_H
#define PB_ALLOC_FRONT_FREE_H

#include "alloc/front/plugin.h"

/* A live block of the malloc family. */
struct pb_found {
	enum pinbuf_kind kind;
	struct pb_state *state;
	uint64_t word;
	struct pb_plugged *plugged;
};

/* False unless one starts at @ptr. Call it in a grace period, as @ptr may be anything. */
bool pb_find_block(const void *ptr, struct pb_found *found);

/* Fails with -EINVAL, and says what is wrong with @ptr. */
int pb_refuse_pointer(const void *ptr);

#endif
