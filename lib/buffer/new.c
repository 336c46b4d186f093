// SPDX-License-Identifier: MIT
/* Buffers on fresh memory: a heap's, or the system's on request. */
#include <stdlib.h>
#include <string.h>

#include <pinbuf/malloc.h>

#include "alloc/alloc.h"
#include "base/error.h"
#include "base/sized.h"
#include "buffer/buffer.h"
#include "registry/note.h"

#define KNOWN_FLAGS ((uint64_t)(PINBUF_NEW_ZEROED | PINBUF_NEW_PAGEABLE))

static void destroy_heap_buffer(struct pinbuf *buf)
{
	void *data = pb_load(&buf->data);

	pb_block_disown(pb_block_state(data));
	pinbuf_free(data);
	free(buf);
}

static const struct pb_buffer_ops heap_ops = {
	.kind = PINBUF_KIND_HEAP,
	.destroy = destroy_heap_buffer,
};

static void destroy_pageable(struct pinbuf *buf)
{
	free(pb_load(&buf->data));
	free(buf);
}

static const struct pb_buffer_ops pageable_ops = {
	.kind = PINBUF_KIND_PAGEABLE,
	.destroy = destroy_pageable,
};

static struct pinbuf_heap *heap_of(const struct pinbuf_opts *opts)
{
	return opts->heap ? opts->heap : pinbuf_default_heap(PINBUF_MEMORY_SHARED);
}

/* Takes over @block, even on failure. Accepts NULL. */
static struct pinbuf *buffer_of_block(void *block, size_t size)
{
	struct pinbuf *buf;

	if (!block)
		return NULL;
	buf = pb_zalloc(sizeof(*buf));
	if (buf) {
		pb_buffer_init(buf, &heap_ops, block, size);
		if (!pb_block_own(pb_block_state(block), &buf->ref))
			return buf;
	}
	free(buf);
	pinbuf_free(block);
	(void)pb_fail_metadata();
	return NULL;
}

static struct pinbuf *new_pageable(size_t size, const struct pinbuf_opts *opts)
{
	size_t alignment = pb_pick_alignment(opts->alignment, size);
	struct pinbuf *buf;
	void *data;

	if (!alignment)
		return NULL;
	if (opts->heap)
		return pb_fail_null(
			EINVAL, "a pageable buffer comes from no heap; set only one of the two");
	if (pb_check_block_size(size, alignment))
		return NULL;
	if (posix_memalign(&data, alignment, pb_max(size, 1)))
		return pb_fail_null(ENOMEM,
				    "no pageable memory for %zu bytes aligned to %zu; ask for less",
				    size, alignment);
	buf = pb_zalloc(sizeof(*buf));
	if (buf) {
		pb_buffer_init(buf, &pageable_ops, data, size);
		if (!pb_buffer_register(buf, data, size))
			return buf;
	}
	free(buf);
	free(data);
	return NULL;
}

struct pinbuf *pinbuf_new(size_t size, const struct pinbuf_opts *opts)
{
	struct pinbuf_opts ours;
	struct pinbuf *buf;

	if (pb_sized_in(&ours, opts, "pinbuf_opts"))
		return NULL;
	if (ours.flags & ~KNOWN_FLAGS)
		return pb_fail_null(EINVAL, "flags %#jx are unknown; use enum pinbuf_flags",
				    (uintmax_t)(ours.flags & ~KNOWN_FLAGS));
	if (ours.flags & PINBUF_NEW_PAGEABLE)
		buf = new_pageable(size, &ours);
	else
		buf = buffer_of_block(pinbuf_heap_alloc(heap_of(&ours), ours.alignment, size),
				      size);
	if (buf && (ours.flags & PINBUF_NEW_ZEROED))
		memset(pb_load(&buf->data), 0, size);
	return buf;
}

struct pinbuf *pb_buffer_new_filled(const struct pinbuf_opts *opts, const struct pb_filler *filler,
				    bool *filled)
{
	struct pb_block_request request = { heap_of(opts), opts->alignment, filler->size,
					    .filler = filler };
	struct pinbuf *buf = opts->flags ?
				     pinbuf_new(filler->size, opts) :
				     buffer_of_block(pb_request_block(&request), filler->size);

	*filled = request.filled;
	return buf;
}

struct pinbuf *pinbuf_new_copy(const void *data, size_t size, const struct pinbuf_opts *opts)
{
	struct pinbuf *buf;

	if (!data && size)
		return pb_fail_null(EINVAL, "the %zu bytes to copy are at NULL; pass their address",
				    size);
	buf = pinbuf_new(size, opts);
	if (buf && size)
		memcpy(pb_load(&buf->data), data, size);
	return buf;
}
