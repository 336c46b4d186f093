/* SPDX-License-Identifier: MIT */
/* The inside of struct pinbuf, for the files that implement a kind of buffer. */
#ifndef PB_BUFFER_BUFFER_H
#define PB_BUFFER_BUFFER_H

#include <pinbuf/buffer.h>

#include "base/ref.h"

struct pb_filler;
struct pb_loose;
struct pb_span;

struct pb_buffer_ops {
	enum pinbuf_kind kind;
	/* Optional. Called while buf->data is NULL: publishes and returns it, or fails. */
	void *(*load)(struct pinbuf *buf);
	/* Optional. Makes a slice, whose bounds are checked; the caller links it to @buf. */
	struct pinbuf *(*slice)(struct pinbuf *buf, size_t offset, size_t size);
	/* Frees the bytes and the struct. The buffer has left the registry by then. */
	void (*destroy)(struct pinbuf *buf);
};

/* A kind embeds this in a struct of its own. */
struct pinbuf {
	struct pb_ref ref;
	const struct pb_buffer_ops *ops;
	_Atomic(void *) data; /* publishes the bytes of a lazy buffer */
	atomic_size_t size; /* only a map changes it */
	struct pinbuf *parent; /* a slice holds a reference to it */
	size_t offset; /* in the parent */
	struct pb_loose *entry; /* set by pb_buffer_register() */
	bool read_only;
};

/* Starts @buf with one reference. */
void pb_buffer_init(struct pinbuf *buf, const struct pb_buffer_ops *ops, void *data, size_t size);

/*
 * Enters a range in the registry as a block that @buf owns, for pinbuf_lookup(), pinbuf_owner()
 * and holds. A second call replaces the range; calls for one buffer must not race. The guarantee
 * follows the regions and pins under it. Returns 0, or -ENOMEM with nothing changed.
 */
int pb_buffer_register_in(struct pinbuf *buf, void *data, size_t size, struct pinbuf_heap *heap);

static inline int pb_buffer_register(struct pinbuf *buf, void *data, size_t size)
{
	return pb_buffer_register_in(buf, data, size, NULL);
}

/* @buf itself, or the buffer that it is a slice of, however many slices lie between. */
static inline struct pinbuf *pb_buffer_root(struct pinbuf *buf)
{
	while (buf->parent)
		buf = buf->parent;
	return buf;
}

/* The ordinary slice operation: it shares the bytes of @buf, which it loads if need be. */
struct pinbuf *pb_slice_loaded(struct pinbuf *buf, size_t offset, size_t size);

/* pinbuf_new() of filler->size bytes. They have been written if *@filled, which needs fresh memory. */
struct pinbuf *pb_buffer_new_filled(const struct pinbuf_opts *opts, const struct pb_filler *filler,
				    bool *filled);

/* A buffer of the first @size bytes of a dedicated span, which it takes over even on failure. */
struct pinbuf *pb_buffer_of_span(struct pb_span *span, size_t size);

#endif
