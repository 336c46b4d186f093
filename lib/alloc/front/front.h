/* SPDX-License-Identifier: MIT */
/* What the front's files share: requests to the heaps, sorting pointers, and plug-ins. */
#ifndef PB_ALLOC_FRONT_FRONT_H
#define PB_ALLOC_FRONT_FRONT_H

#include <pinbuf/allocator.h>

#include "alloc/heap/block.h"
#include "alloc/heap/span.h"

/* The alignment that a request gets, or 0 with EINVAL set. */
size_t pb_pick_alignment(size_t alignment, size_t size);

/* The same for the usual request, in a section: at most PB_PAGE, or else 0 with no error. */
static pb_inline size_t pb_plain_alignment(const struct pb_thread *self, size_t alignment,
					   size_t size)
{
	if (!alignment)
		alignment = likely(size & (self->page_size - 1)) || !size ? 1 : self->page_size;
	if (unlikely(alignment > PB_PAGE || (alignment & (alignment - 1))))
		return 0;
	return pb_max(alignment, PB_MIN_ALIGNMENT);
}

/* Refuses with -ENOMEM a size or an alignment past PB_MAX_BLOCK. */
int pb_check_block_size(size_t size, size_t alignment);

/* The whole way to a block. The request's alignment and size are as the user gave them. */
void *pb_request_block(struct pb_block_request *request);

/* pb_span_create(), which takes over the order's region even on failure. */
struct pb_span *pb_request_span(struct pinbuf_heap *heap, struct pb_span_order *order);

/* Empties the caches and pools of @only, or of every heap. Returns the bytes that it released. */
size_t pb_reclaim(struct pinbuf_heap *only, enum pb_release which);
/* Ends allocation from every span that is unpinned, or weaker than is required. */
void pb_retire_weaker(void);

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
/* A pb_recycle_fn, for a struct pb_plugged. */
void pb_plugged_recycle(struct pb_state *state, void *what, uint64_t word);

#endif
