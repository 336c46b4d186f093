// SPDX-License-Identifier: MIT
/* Plugged-in allocators. Their blocks are aligned inside larger ones, and entered as loose. */
#include <stdlib.h>

#include "alloc/front/front.h"
#include "base/error.h"
#include "base/sized.h"

atomic_bool pb_roles_plugged[2];

/* Under the allocator lock. */
static struct pinbuf_allocator allocators[2];

static bool is_set(const struct pinbuf_allocator *allocator)
{
	return allocator->malloc_fn || allocator->context_malloc_fn;
}

static int check_role(enum pinbuf_role role)
{
	if ((unsigned int)role > PINBUF_ROLE_SCRATCH)
		return pb_fail(EINVAL, "role %d is unknown; pass an enum pinbuf_role", (int)role);
	return 0;
}

int pinbuf_set_allocator(enum pinbuf_role role, const struct pinbuf_allocator *allocator)
{
	struct pinbuf_allocator ours;
	bool has_default;

	if (check_role(role) || pb_sized_in(&ours, allocator, "pinbuf_allocator"))
		return -EINVAL;
	if ((ours.malloc_fn && ours.context_malloc_fn) || (ours.free_fn && !ours.malloc_fn) ||
	    (ours.context_free_fn && !ours.context_malloc_fn))
		return pb_fail(
			EINVAL,
			"the allocator's functions do not match; give malloc_fn and free_fn, or the pair with a context");

	pb_alloc_lock();
	allocators[role] = ours;
	has_default = is_set(&allocators[PINBUF_ROLE_DEFAULT]);
	pb_store(&pb_roles_plugged[PINBUF_ROLE_DEFAULT], has_default);
	pb_store(&pb_roles_plugged[PINBUF_ROLE_SCRATCH],
		 has_default || is_set(&allocators[PINBUF_ROLE_SCRATCH]));
	pb_alloc_unlock();
	return 0;
}

int pinbuf_get_allocator(enum pinbuf_role role, struct pinbuf_allocator *allocator)
{
	struct pinbuf_allocator ours;

	if (check_role(role))
		return -EINVAL;
	pb_alloc_lock();
	ours = allocators[role];
	pb_alloc_unlock();
	return pb_sized_out(allocator, &ours, "pinbuf_allocator");
}

bool pb_plugin_alloc(enum pinbuf_role role, size_t alignment, size_t size, void **ptr)
{
	struct pinbuf_allocator allocator;

	pb_alloc_lock();
	allocator = allocators[is_set(&allocators[role]) ? role : PINBUF_ROLE_DEFAULT];
	pb_alloc_unlock();
	if (!is_set(&allocator))
		return false;
	alignment = pb_pick_alignment(alignment, size);
	*ptr = alignment ? pb_plugged_new(&allocator, alignment, size, 0) : NULL;
	return true;
}

static char *call_malloc(const struct pinbuf_allocator *allocator, size_t size)
{
	return allocator->malloc_fn ? allocator->malloc_fn(size) :
				      allocator->context_malloc_fn(allocator->context, size);
}

void *pb_plugged_new(const struct pinbuf_allocator *allocator, size_t alignment, size_t size,
		     size_t headroom)
{
	size_t padded = pb_max(size, 1) + alignment;
	struct pb_plugged *plugged;
	char *base;

	if (pb_check_block_size(size, alignment))
		return NULL;
	plugged = pb_zalloc(sizeof(*plugged));
	if (!plugged)
		return NULL;
	base = headroom ? call_malloc(allocator, padded + headroom) : NULL;
	plugged->room = size + (base ? headroom : 0);
	if (!base)
		base = call_malloc(allocator, padded);
	if (!base) {
		free(plugged);
		return pb_fail_null(ENOMEM, "the plugged-in allocator refused %zu bytes; free some",
				    padded);
	}

	plugged->allocator = *allocator;
	plugged->raw = base;
	/* Never the raw pointer itself, which may be a block of our own heaps. */
	base += alignment - ((uintptr_t)base & (alignment - 1));
	plugged->loose.block.base = base;
	plugged->loose.block.kind = PINBUF_KIND_PLUGGED;
	pb_store(&plugged->loose.state.word, pb_live_word(size, alignment));
	pb_loose_add(&plugged->loose, plugged->room);
	return base;
}

void pb_plugged_recycle(struct pb_state *state, void *what, uint64_t word)
{
	struct pb_plugged *plugged = what;
	struct pinbuf_allocator allocator = plugged->allocator;
	void *raw = plugged->raw;

	pb_loose_remove(&plugged->loose);
	if (allocator.free_fn)
		allocator.free_fn(raw);
	else if (allocator.context_free_fn)
		allocator.context_free_fn(allocator.context, raw);
}
