// SPDX-License-Identifier: MIT
/* Resizing: in place where that wastes nothing, and with headroom for a block that keeps growing. */
#include <string.h>

#include <pinbuf/malloc.h>
#include <pinbuf/scratch.h>

#include "alloc/front/front.h"
#include "base/error.h"
#include "registry/note.h"

/* Below this, a move costs too little to be worth any headroom. */
#define LEAST_FOR_HEADROOM (16 * PB_KIB)

static bool resize_in_place(void *ptr, const struct pb_found *found, size_t size)
{
	/* A block in flight keeps its tract, and whole pages must be page-aligned. */
	if ((found->word & PB_NOTED) || ((uintptr_t)ptr & (pb_pick_alignment(0, size) - 1)))
		return false;
	if (found->kind == PINBUF_KIND_HEAP)
		return pb_block_resize(ptr, found->state, found->word, size);
	if (found->kind == PINBUF_KIND_SCRATCH)
		return size < pb_word_size(found->word) &&
		       pb_block_set_size(ptr, found->state, found->word, size);
	return size <= found->plugged->room && pb_state_resize(found->state, found->word, size);
}

/* A block that moves to grow gets half as much again, so all its copies add up to linear time. */
static size_t headroom_for(size_t old_size, size_t size)
{
	size_t room = old_size + old_size / 2;

	return old_size >= LEAST_FOR_HEADROOM && old_size < size && size < room ? room - size : 0;
}

/* What is left of a block that filled much of its span would keep the next such block out. */
static bool would_strand_span(const void *ptr, const struct pb_found *found, size_t size)
{
	size_t old_size = pb_word_size(found->word);

	return found->kind == PINBUF_KIND_HEAP && size <= old_size / 2 &&
	       old_size >= pb_span_at(ptr)->region->size / 4;
}

static void *new_place(void *ptr, const struct pb_found *found, size_t size)
{
	struct pb_block_request request = {
		.heap = found->kind == PINBUF_KIND_PLUGGED ? NULL : pb_span_at(ptr)->heap,
		.alignment = pb_max(pb_word_alignment(found->word), pb_pick_alignment(0, size)),
		.size = size,
		.headroom = headroom_for(pb_word_size(found->word), size),
	};
	void *moved = NULL;

	if (would_strand_span(ptr, found, size))
		moved = pb_block_take(&request, PB_HELD_ONLY);
	if (moved || resize_in_place(ptr, found, size))
		return moved ? moved : ptr;

	if (found->kind == PINBUF_KIND_PLUGGED)
		return pb_plugged_new(&found->plugged->allocator, request.alignment, size,
				      request.headroom);
	/* A pool has no headroom to give, so its heap takes over. */
	if (request.headroom)
		return pb_request_block(&request);
	if (found->kind == PINBUF_KIND_SCRATCH)
		return pinbuf_scratch_alloc(request.alignment, size);
	return pinbuf_heap_alloc(request.heap, request.alignment, size);
}

void *pinbuf_realloc(void *ptr, size_t size)
{
	struct pb_found found;
	unsigned int ticket;
	void *moved;
	bool valid;

	if (!ptr)
		return pinbuf_malloc(size);
	ticket = pb_grace_enter();
	valid = pb_find_block(ptr, &found) &&
		!((found.word & PB_NOTED) && pb_block_is_owned(found.state));
	pb_grace_leave(ticket);
	if (!valid) {
		pb_refuse_pointer(ptr);
		return NULL;
	}
	if (pinbuf_in_heap(ptr) && pb_span_at(ptr)->region->absent)
		return pb_fail_null(
			EINVAL,
			"the bytes at %p stayed with the parent process; free the block, and allocate anew",
			ptr);

	moved = size == pb_word_size(found.word) ? ptr : new_place(ptr, &found, size);
	if (moved && moved != ptr) {
		memcpy(moved, ptr, pb_min(size, pb_word_size(found.word)));
		pinbuf_free(ptr);
	}
	return moved;
}
