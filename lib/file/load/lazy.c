// SPDX-License-Identifier: MIT
/* The kind of buffer that is loaded at its first use, into a buffer of another kind. */
#include <stdlib.h>

#include "buffer/buffer.h"
#include "base/lock.h"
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
	struct pb_lock lock; /* guards @map */
	struct pinbuf *map;
};

struct lazy {
	struct pinbuf buf;
	struct family *family;
	uint64_t offset;
	struct pb_lock lock; /* held while loading */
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
	struct pb_read read = { .offset = lazy->offset, .size = pinbuf_size(&lazy->buf) };
	struct pb_schedule schedule;
	struct pb_reader reader;
	struct pb_landing landing = { &reader, &schedule, &family->opts, family->is_list };
	struct pinbuf *contents;
	int err;

	pb_reader_init(&reader, family->opts.depth, family->opts.read_size);
	pb_schedule_init(&schedule, family->source, reader.read_size);
	contents = pb_landing_new(&landing, read, family->opts.alignment);
	pb_reader_run(&reader, &schedule);
	if (pb_load(&reader.failed))
		pinbuf_unref(contents);
	err = pb_reader_result(&reader);
	pb_reader_destroy(&reader);
	return err ? NULL : contents;
}

static struct pinbuf *map_contents(const struct lazy *lazy)
{
	struct pinbuf_file_range range = { lazy->offset, pinbuf_size(&lazy->buf) };
	struct family *family = lazy->family;
	struct pinbuf *map;

	/* Mapping would succeed, and the first touch would raise SIGBUS. */
	if (pb_file_check_shrinkage(family->source, range.offset + range.size))
		return NULL;
	pb_lock(&family->lock);
	if (!family->map)
		family->map = pb_map_new(family->source, family->span, &family->opts);
	map = family->map;
	pb_unlock(&family->lock);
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

	pb_lock(&lazy->lock);
	if (!pb_load(&buf->data))
		publish(lazy, make_contents(lazy, loaded_kin(lazy)));
	data = pb_load(&buf->data);
	pb_unlock(&lazy->lock);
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

int pb_lazy_ranges(const struct pb_manifest *manifest, const struct pinbuf_load_opts *opts,
		   struct pinbuf **bufs)
{
	struct family *family = pb_zalloc(sizeof(*family));
	int err = 0;

	if (!family)
		return -ENOMEM;
	pb_ref_init(&family->ref, release_family);
	family->source = pb_file_get(manifest->inputs->file);
	family->opts = *opts;
	family->is_list = manifest->count > 1;
	if (opts->lazy_mode == PINBUF_FILE_MAP)
		err = pb_map_span(manifest, opts->alignment, &family->span);
	for (size_t i = 0; !err && i < manifest->count; i++) {
		const struct pb_read *read = &manifest->pieces[i].read;

		bufs[i] = new_lazy(family, read->offset, read->size);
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

const struct pb_file *pb_file_behind(const struct pinbuf *buf)
{
	const struct pb_mapping *mapping = pb_mapping_of(buf);
	uint64_t offset;

	if (mapping)
		return mapping->source;
	return pb_lazy_maps(buf) ? pb_lazy_source(buf, &offset) :
				   pb_lazy_unread_source(buf, &offset);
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
