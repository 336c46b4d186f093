// SPDX-License-Identifier: MIT
/* Buffers on fresh memory: a heap's, or the system's on request. */
#include <stdlib.h>
#include <string.h>

#include <pinbuf/malloc.h>

#include "alloc/block.h"
#include "base/error.h"
#include "base/sized.h"
#include "buffer/buffer.h"
#include "registry/note.h"

#define KNOWN_FLAGS ((uint64_t)(PINBUF_NEW_ZEROED | PINBUF_NEW_PAGEABLE))

static void destroy_heap_buffer(struct pinbuf *buf)
{
	void *data = pb_read(&buf->data);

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
	free(pb_read(&buf->data));
	free(buf);
}

static const struct pb_buffer_ops pageable_ops = {
	.kind = PINBUF_KIND_PAGEABLE,
	.destroy = destroy_pageable,
};

static int fill_from_heap(struct pinbuf *buf, size_t size, const struct pinbuf_opts *opts)
{
	struct pinbuf_heap *heap =
		opts->heap ? opts->heap : pinbuf_default_heap(PINBUF_MEMORY_SHARED);
	void *data = pinbuf_heap_alloc(heap, opts->alignment, size);
	int err;

	if (!data)
		return pb_errno();
	pb_buffer_init(buf, &heap_ops, data, size);
	err = pb_block_own(pb_block_state(data), &buf->ref);
	if (err)
		pinbuf_free(data);
	return err;
}

static int fill_pageable(struct pinbuf *buf, size_t size, const struct pinbuf_opts *opts)
{
	size_t alignment = pb_pick_alignment(opts->alignment, size);
	void *data;
	int err;

	if (!alignment)
		return -EINVAL;
	if (opts->heap)
		return pb_fail(EINVAL,
			       "a pageable buffer comes from no heap; set only one of the two");
	if (size > PB_MAX_BLOCK || alignment > PB_MAX_BLOCK ||
	    posix_memalign(&data, alignment, pb_max(size, 1)))
		return pb_fail(ENOMEM,
			       "no pageable memory for %zu bytes aligned to %zu; ask for less",
			       size, alignment);
	pb_buffer_init(buf, &pageable_ops, data, size);
	err = pb_buffer_register(buf, data, size);
	if (err)
		free(data);
	return err;
}

struct pinbuf *pinbuf_new(size_t size, const struct pinbuf_opts *opts)
{
	struct pinbuf_opts ours;
	struct pinbuf *buf;
	int err;

	if (pb_sized_in(&ours, opts, "pinbuf_opts"))
		return NULL;
	if (ours.flags & ~KNOWN_FLAGS)
		return pb_fail_null(EINVAL, "flags %#jx are unknown; use enum pinbuf_flags",
				    (uintmax_t)(ours.flags & ~KNOWN_FLAGS));
	buf = pb_zalloc(sizeof(*buf));
	if (!buf)
		return NULL;

	err = ours.flags & PINBUF_NEW_PAGEABLE ? fill_pageable(buf, size, &ours) :
						 fill_from_heap(buf, size, &ours);
	if (err) {
		free(buf);
		errno = -err;
		return NULL;
	}
	if (ours.flags & PINBUF_NEW_ZEROED)
		memset(pb_read(&buf->data), 0, size);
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
		memcpy(pb_read(&buf->data), data, size);
	return buf;
}
