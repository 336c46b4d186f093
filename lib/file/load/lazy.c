// SPDX-License-Identifier: MIT
/* The kind of buffer that is loaded at its first use, into a buffer of another kind. */
#include <stdlib.h>

#include "buffer/buffer.h"
#include "file/claim.h"
#include "file/read/landing.h"
#include "file/load/lazy.h"
#include "file/map/map.h"
#include "file/options.h"
#include "file/read/reader.h"

/* What the buffers of one call, and their slices, have in common. */
struct family {
	struct pb_ref ref;
	struct pb_file *source;
	struct pinbuf_load_opts opts;
	bool is_list;
	/* One map serves them all: it reads only what is touched, and maps are limited in number. */
	struct pinbuf_file_range span;
	struct pb_claim claim; /* guards @map */
	struct pinbuf *map;
};

struct lazy {
	struct pinbuf buf;
	struct family *family;
	uint64_t offset;
	struct pb_claim claim; /* held while loading */
	struct pinbuf *contents; /* published by buf.data */
};

static const struct pb_buffer_ops lazy_ops;

static struct lazy *as_lazy(const struct pinbuf *buf)
{
	return buf && buf->ops == &lazy_ops ? container_of(buf, struct lazy, buf) : NULL;
}

/* @lazy itself or the nearest of its parents that is loaded; NULL if none is. */
static const struct lazy *loaded_kin(const struct lazy *lazy)
{
	while (lazy && !pb_acquire(&lazy->buf.data))
		lazy = as_lazy(lazy->buf.parent);
	return lazy;
}

static struct pinbuf *read_contents(const struct lazy *lazy)
{
	const struct family *family = lazy->family;
	struct pb_landing landing = { family->source, &family->opts, NULL, family->is_list };
	struct pinbuf_file_read read = { lazy->offset, pinbuf_size(&lazy->buf), NULL };
	struct pinbuf *contents = pb_landing_new(&landing, &read);
	int err;

	if (!contents)
		return NULL;
	err = pb_read_ranges(family->source, &read, 1, NULL);
	if (err) {
		pinbuf_unref(contents);
		errno = -err;
		return NULL;
	}
	return contents;
}

static struct pinbuf *map_contents(const struct lazy *lazy)
{
	struct pinbuf_file_range range = { lazy->offset, pinbuf_size(&lazy->buf) };
	struct family *family = lazy->family;
	struct pinbuf *map;

	/* Mapping would succeed, and the first touch would raise SIGBUS. */
	if (pb_file_check_shrinkage(family->source, range.offset + range.size))
		return NULL;
	pb_claim(&family->claim);
	if (!family->map)
		family->map = pb_map_new(family->source, family->span, &family->opts);
	map = family->map;
	pb_unclaim(&family->claim);
	return map ? pinbuf_slice(map, range.offset - family->span.offset, range.size) : NULL;
}

static struct pinbuf *make_contents(const struct lazy *lazy, const struct lazy *kin)
{
	if (kin)
		return pinbuf_slice(kin->contents, lazy->offset - kin->offset,
				    pinbuf_size(&lazy->buf));
	return pb_lazy_maps(&lazy->buf) ? map_contents(lazy) : read_contents(lazy);
}

static void publish(struct lazy *lazy, struct pinbuf *contents)
{
	lazy->contents = contents;
	if (contents)
		pb_publish(&lazy->buf.data, pinbuf_data(contents));
}

static void *load(struct pinbuf *buf)
{
	struct lazy *lazy = container_of(buf, struct lazy, buf);
	void *data;

	pb_claim(&lazy->claim);
	if (!pb_load(&buf->data))
		publish(lazy, make_contents(lazy, loaded_kin(lazy)));
	data = pb_load(&buf->data);
	pb_unclaim(&lazy->claim);
	return data;
}

static struct pinbuf *new_lazy(struct family *family, uint64_t offset, size_t size)
{
	struct lazy *lazy = pb_zalloc(sizeof(*lazy));

	if (!lazy)
		return NULL;
	pb_buffer_init(&lazy->buf, &lazy_ops, NULL, size);
	lazy->buf.read_only =
		family->opts.lazy_mode == PINBUF_FILE_MAP && !(family->opts.flags & PB_MAP_FLAGS);
	pb_ref_get(&family->ref);
	lazy->family = family;
	lazy->offset = offset;
	return &lazy->buf;
}

static void destroy(struct pinbuf *buf)
{
	struct lazy *lazy = container_of(buf, struct lazy, buf);

	pinbuf_unref(lazy->contents);
	pb_ref_put(&lazy->family->ref);
	free(lazy);
}

static struct pinbuf *slice(struct pinbuf *buf, size_t offset, size_t size)
{
	struct lazy *parent = container_of(buf, struct lazy, buf);
	struct pinbuf *part = new_lazy(parent->family, parent->offset + offset, size);
	struct pinbuf *contents;

	if (!part || !pb_acquire(&buf->data))
		return part;
	contents = pinbuf_slice(parent->contents, offset, size);
	if (!contents) {
		destroy(part);
		return NULL;
	}
	publish(container_of(part, struct lazy, buf), contents);
	return part;
}

static const struct pb_buffer_ops lazy_ops = {
	.kind = PINBUF_KIND_LAZY,
	.load = load,
	.slice = slice,
	.destroy = destroy,
};

static void release_family(struct pb_ref *ref)
{
	struct family *family = container_of(ref, struct family, ref);

	pinbuf_unref(family->map);
	pb_file_put(family->source);
	free(family);
}

int pb_lazy_ranges(struct pb_file *source, const struct pinbuf_file_read *reads, size_t count,
		   const struct pinbuf_load_opts *opts, struct pinbuf **bufs)
{
	struct family *family = pb_zalloc(sizeof(*family));
	int err = 0;

	if (!family)
		return -ENOMEM;
	pb_ref_init(&family->ref, release_family);
	family->source = pb_file_get(source);
	family->opts = *opts;
	family->is_list = count > 1;
	if (opts->lazy_mode == PINBUF_FILE_MAP)
		err = pb_map_span(source, reads, count, opts->alignment, &family->span);
	for (size_t i = 0; !err && i < count; i++) {
		bufs[i] = new_lazy(family, reads[i].offset, reads[i].size);
		if (!bufs[i])
			err = -ENOMEM;
	}
	pb_ref_put(&family->ref);
	return err;
}

struct pb_file *pb_lazy_source(const struct pinbuf *buf, uint64_t *offset)
{
	const struct lazy *lazy = as_lazy(buf);

	if (!lazy)
		return NULL;
	*offset = lazy->offset;
	return lazy->family->source;
}

struct pb_file *pb_lazy_unread_source(const struct pinbuf *buf, uint64_t *offset)
{
	return loaded_kin(as_lazy(buf)) ? NULL : pb_lazy_source(buf, offset);
}

struct pinbuf *pb_lazy_contents(const struct pinbuf *buf)
{
	const struct lazy *lazy = as_lazy(buf);

	if (!lazy)
		return (struct pinbuf *)buf;
	return pb_acquire(&buf->data) ? lazy->contents : NULL;
}

bool pb_lazy_maps(const struct pinbuf *buf)
{
	const struct lazy *lazy = as_lazy(buf);

	return lazy && lazy->family->opts.lazy_mode == PINBUF_FILE_MAP;
}

int pinbuf_fetch(struct pinbuf *buf)
{
	if (!buf)
		return pb_fail(EINVAL, "the buffer is NULL; pass one from pinbuf_load()");
	return as_lazy(buf) && !pinbuf_data(buf) ? pb_errno() : 0;
}

bool pinbuf_is_loaded(const struct pinbuf *buf)
{
	return pb_lazy_contents(buf);
}
