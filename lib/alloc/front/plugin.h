/* SPDX-License-Identifier: MIT */
/* Plugged-in allocators, and the records of their blocks. */
#ifndef PB_ALLOC_FRONT_PLUGIN_H
#define PB_ALLOC_FRONT_PLUGIN_H

#include <pinbuf/allocator.h>

#include "registry/registry.h"

struct pb_plugged {
	struct pb_loose loose;
	struct pinbuf_allocator allocator; /* the one that made it */
	void *raw; /* as that returned it */
	size_t room; /* the most that it can grow to in place */
};

/* For each role, whether its calls go to a plugged-in allocator. */
extern pb_hidden atomic_bool pb_roles_plugged[2];

static inline bool pb_is_plugged(enum pinbuf_role role)
{
	return pb_load(&pb_roles_plugged[role]);
}

/* False if nothing is plugged in after all. Otherwise *@ptr is the block, or NULL with errno. */
bool pb_plugin_alloc(enum pinbuf_role role, size_t alignment, size_t size, void **ptr);

void *pb_plugged_new(const struct pinbuf_allocator *allocator, size_t alignment, size_t size,
		     size_t headroom);
/* The live block that starts at @ptr, or NULL. */
struct pb_plugged *pb_plugged_at(const void *ptr);
/* A pb_recycle_fn, for a struct pb_plugged. */
void pb_plugged_recycle(struct pb_state *state, void *what, uint64_t word);

#endif
