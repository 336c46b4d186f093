// SPDX-License-Identifier: MIT
/* What all buffers do: count references, slice, and say what they are. */
#include <stdlib.h>

#include "base/error.h"
#include "buffer/buffer.h"
#include "registry/note.h"
#include "registry/registry.h"

static void unregister(struct pinbuf *buf)
{
	if (!buf->entry)
		return;
	pb_block_disown(&buf->entry->state);
	pb_store(&buf->entry->state.word, 0);
	pb_loose_remove(buf->entry);
	buf->entry = NULL;
}

static void release(struct pb_ref *ref)
{
	struct pinbuf *buf = container_of(ref, struct pinbuf, ref);
	int code = errno;

	/* A loop, as a chain of slices may be longer than any stack. */
	do {
		struct pinbuf *parent = buf->parent;

		unregister(buf);
		buf->ops->destroy(buf);
		buf = parent;
	} while (buf && pb_ref_drop(&buf->ref));
	errno = code;
}

void pb_buffer_init(struct pinbuf *buf, const struct pb_buffer_ops *ops, void *data, size_t size)
{
	*buf = (struct pinbuf){ .ops = ops, .data = data, .size = size };
	pb_ref_init(&buf->ref, release);
}

int pb_buffer_register_in(struct pinbuf *buf, void *data, size_t size, struct pinbuf_heap *heap)
{
	struct pb_loose *entry = pb_zalloc(sizeof(*entry));

	if (!entry)
		return -ENOMEM;
	entry->block = (struct pb_block){ .base = data, .kind = buf->ops->kind, .heap = heap };
	pb_store(&entry->state.word, pb_live_word(size, 1));
	if (pb_block_own(&entry->state, &buf->ref)) {
		free(entry);
		return -ENOMEM;
	}
	/* The new one first, so that a lookup never falls between the two. */
	pb_loose_add(entry, size);
	unregister(buf);
	buf->entry = entry;
	return 0;
}

static void destroy_slice(struct pinbuf *buf)
{
	free(buf);
}

static const struct pb_buffer_ops slice_ops = {
	.kind = PINBUF_KIND_SLICE,
	.destroy = destroy_slice,
};

struct pinbuf *pb_slice_loaded(struct pinbuf *buf, size_t offset, size_t size)
{
	char *data = pinbuf_data(buf);
	struct pinbuf *slice = data ? pb_zalloc(sizeof(*slice)) : NULL;

	if (slice)
		pb_buffer_init(slice, &slice_ops, data + offset, size);
	return slice;
}

struct pinbuf *pinbuf_slice(struct pinbuf *buf, size_t offset, size_t size)
{
	size_t whole = pinbuf_size(buf);
	struct pinbuf *slice;

	if (!buf)
		return pb_fail_null(EINVAL,
				    "the buffer to slice is NULL; check the call that made it");
	if (offset > whole || size > whole - offset)
		return pb_fail_null(
			EINVAL,
			"%zu bytes at offset %zu do not fit a buffer of %zu; slice within it", size,
			offset, whole);

	slice = (buf->ops->slice ? buf->ops->slice : pb_slice_loaded)(buf, offset, size);
	if (!slice)
		return NULL;
	slice->parent = pinbuf_ref(buf);
	slice->offset = offset;
	slice->read_only |= buf->read_only;
	return slice;
}

struct pinbuf *pinbuf_owner(const void *ptr)
{
	struct pb_ref *owner = pb_owner_at(ptr);
	struct pinbuf *buf = owner ? container_of(owner, struct pinbuf, ref) : NULL;
	const char *data = buf ? pb_acquire(&buf->data) : NULL;

	/* If the block was freed meanwhile, its metadata may have passed to one elsewhere. */
	if (data && (uintptr_t)ptr - (uintptr_t)data < pb_max(pinbuf_size(buf), 1))
		return buf;
	pinbuf_unref(buf);
	pb_fail_quickly(ENOENT,
			"no buffer owns the address; pinbuf_lookup() finds other blocks too");
	return NULL;
}

struct pinbuf *pinbuf_ref(struct pinbuf *buf)
{
	if (buf)
		pb_ref_get(&buf->ref);
	return buf;
}

void pinbuf_unref(struct pinbuf *buf)
{
	if (buf)
		pb_ref_put(&buf->ref);
}

void *pinbuf_data(struct pinbuf *buf)
{
	void *data;

	if (unlikely(!buf))
		return pb_fail_null(EINVAL, "the buffer is NULL; check the call that made it");
	data = pb_acquire(&buf->data);
	return likely(data) || !buf->ops->load ? data : buf->ops->load(buf);
}

size_t pinbuf_size(const struct pinbuf *buf)
{
	return buf ? pb_load(&buf->size) : 0;
}

enum pinbuf_guarantee pinbuf_guarantee_of(const struct pinbuf *buf)
{
	const char *data = buf ? pb_acquire(&buf->data) : NULL;

	if (!data)
		return PINBUF_PAGEABLE;
	/* An empty slice may lie just past the last byte of a region. */
	for (const struct pinbuf *at = buf; !pinbuf_size(at) && at->ops == &slice_ops;
	     at = at->parent)
		if (at->offset)
			return pb_guarantee_of(data - 1, 1);
	return pb_guarantee_of(data, pinbuf_size(buf));
}

enum pinbuf_kind pinbuf_kind_of(const struct pinbuf *buf)
{
	return buf->ops->kind;
}

bool pinbuf_is_read_only(const struct pinbuf *buf)
{
	return buf->read_only;
}

struct pinbuf *pinbuf_parent(const struct pinbuf *buf)
{
	return buf ? buf->parent : NULL;
}

size_t pinbuf_offset(const struct pinbuf *buf)
{
	return buf ? buf->offset : 0;
}
