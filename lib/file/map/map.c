// SPDX-License-Identifier: MIT
/* The kind of buffer that maps a file. */
#include <inttypes.h>
#include <stdlib.h>

#include <pinbuf/map.h>

#include "buffer/buffer.h"
#include "base/lock.h"
#include "file/map/map.h"
#include "file/options.h"
#include "region/pin.h"

/* A map, or a slice of one: each can be locked, and lets go of that lock when it is freed. */
struct view {
	struct pinbuf buf;
	struct pb_mapping *mapping;
	struct pb_lock lock; /* guards @locker, and a map's size and mapping */
	pid_t locker; /* the process in which it is locked, as a child inherits no lock; or 0 */
};

struct map {
	struct view view;
	struct pb_mapping mapping;
};

static struct view *view_of(const struct pinbuf *buf)
{
	return container_of(buf, struct view, buf);
}

static bool is_locked(const struct view *view)
{
	return view->locker && view->locker == getpid();
}

static int lock_bytes(struct view *view, size_t size)
{
	return size ? pb_lock_pages(pb_load(&view->buf.data), size) : 0;
}

static void unlock_bytes(struct view *view, size_t size)
{
	if (size)
		pb_unlock_pages(pb_load(&view->buf.data), size);
}

int pb_map_set_locked(struct pinbuf *buf, bool locked)
{
	struct view *view = view_of(buf);
	int err = 0;

	pb_lock(&view->lock);
	if (locked && !is_locked(view))
		err = lock_bytes(view, pinbuf_size(buf));
	else if (!locked && is_locked(view))
		unlock_bytes(view, pinbuf_size(buf));
	if (!err)
		view->locker = locked ? getpid() : 0;
	pb_unlock(&view->lock);
	return err;
}

static void destroy_slice(struct pinbuf *buf)
{
	struct view *view = view_of(buf);

	if (is_locked(view))
		unlock_bytes(view, pinbuf_size(buf));
	free(view);
}

static void destroy_map(struct pinbuf *buf)
{
	struct map *map = container_of(buf, struct map, view.buf);

	if (is_locked(&map->view))
		unlock_bytes(&map->view, pinbuf_size(buf));
	pb_mapping_close(&map->mapping);
	pb_file_put(map->mapping.source);
	free(map);
}

static struct pinbuf *slice(struct pinbuf *buf, size_t offset, size_t size);

static const struct pb_buffer_ops map_ops = {
	.kind = PINBUF_KIND_MAP,
	.slice = slice,
	.destroy = destroy_map,
};

static const struct pb_buffer_ops slice_ops = {
	.kind = PINBUF_KIND_SLICE,
	.slice = slice,
	.destroy = destroy_slice,
};

static void init_view(struct view *view, const struct pb_buffer_ops *ops,
		      struct pb_mapping *mapping, char *data, size_t size)
{
	pb_buffer_init(&view->buf, ops, data, size);
	view->buf.read_only = !mapping->flags;
	view->mapping = mapping;
}

static struct pinbuf *slice(struct pinbuf *buf, size_t offset, size_t size)
{
	struct view *view = pb_zalloc(sizeof(*view));

	if (!view)
		return NULL;
	init_view(view, &slice_ops, view_of(buf)->mapping, (char *)pinbuf_data(buf) + offset, size);
	return &view->buf;
}

const struct pb_mapping *pb_mapping_of(const struct pinbuf *buf)
{
	return buf && buf->ops->slice == slice ? view_of(buf)->mapping : NULL;
}

/* An empty map has a page too, so that it has an address to grow from. */
static size_t pages_for(size_t lead, size_t size)
{
	return pb_align_up(pb_max(lead + size, 1), pb_page_size());
}

struct pinbuf *pb_map_new(struct pb_file *source, struct pinbuf_file_range span,
			  const struct pinbuf_load_opts *opts)
{
	size_t lead = span.offset % pb_page_size();
	struct map *map = pb_zalloc(sizeof(*map));
	int err;

	if (!map)
		return NULL;
	map->mapping = (struct pb_mapping){
		.source = source,
		.flags = opts->flags & PB_MAP_FLAGS,
		.offset = span.offset - lead,
		.room = opts->map_room ? pages_for(lead, pb_min(opts->map_room, INT64_MAX)) : 0,
	};
	err = pb_mapping_open(&map->mapping, pages_for(lead, span.size), opts->alignment);
	if (err)
		goto free_map;
	init_view(&map->view, &map_ops, &map->mapping, map->mapping.base + lead, span.size);
	err = pb_buffer_register(&map->view.buf, map->mapping.base + lead, span.size);
	if (err)
		goto close_mapping;
	pb_file_get(source);
	return &map->view.buf;

close_mapping:
	pb_mapping_close(&map->mapping);
free_map:
	free(map);
	errno = -err;
	return NULL;
}

int pb_map_span(const struct pb_manifest *manifest, size_t alignment,
		struct pinbuf_file_range *span)
{
	const struct pb_piece *pieces = manifest->pieces;
	uint64_t start = UINT64_MAX, end = 0;

	for (size_t i = 0; i < manifest->count; i++) {
		start = pb_min(start, pieces[i].read.offset);
		end = pb_max(end, pieces[i].read.offset + pieces[i].read.size);
	}
	for (size_t i = 0; alignment && i < manifest->count; i++) {
		/* The first page can go to any aligned address, and the rest follow it. */
		if ((pieces[i].read.offset - pb_align_down(start, pb_page_size())) % alignment)
			return pb_fail(
				EINVAL,
				"offset %" PRIu64
				" of %s cannot be mapped with alignment %zu; load it in read mode",
				pieces[i].read.offset, pb_manifest_name(manifest), alignment);
	}
	*span = (struct pinbuf_file_range){ start, end - start };
	return 0;
}

int pb_map_ranges(const struct pb_manifest *manifest, const struct pinbuf_load_opts *opts,
		  struct pinbuf **bufs)
{
	const struct pb_piece *pieces = manifest->pieces;
	struct pinbuf_file_range span = { 0 };
	struct pinbuf *map;
	int err = pb_map_span(manifest, opts->alignment, &span);

	if (err)
		return err;
	map = pb_map_new(manifest->inputs->file, span, opts);
	if (!map)
		return pb_errno();
	if (manifest->count == 1) {
		bufs[0] = map;
		return 0;
	}
	for (size_t i = 0; !err && i < manifest->count; i++) {
		bufs[i] =
			pinbuf_slice(map, pieces[i].read.offset - span.offset, pieces[i].read.size);
		if (!bufs[i])
			err = pb_errno();
	}
	pinbuf_unref(map);
	return err;
}

static int check_new_size(struct view *view, size_t *size)
{
	const struct pb_file *source = view->mapping->source;
	uint64_t file_size;
	int err;

	if (*size > pinbuf_size(&view->buf)) {
		uint64_t offset = pb_mapping_offset_of(view->mapping, pinbuf_data(&view->buf));

		err = pb_file_size_now(source, &file_size);
		if (!err)
			err = pb_file_resolve(source, file_size, offset, size);
		if (err)
			return err;
	}
	if (*size < pinbuf_size(&view->buf) && pb_acquire(&view->buf.ref.count) > 1)
		return pb_fail(
			EBUSY,
			"the map of %s cannot shrink under its other users; drop its slices and other references first",
			source->name);
	return 0;
}

/* Moves the lock and the registry's entry over to @size, which is mapped; or changes nothing. */
static int adopt_size(struct view *view, size_t size)
{
	bool locked = is_locked(view);
	int err = locked ? lock_bytes(view, size) : 0;

	if (err)
		return err;
	err = pb_buffer_register(&view->buf, pinbuf_data(&view->buf), size);
	if (locked)
		unlock_bytes(view, err ? size : pinbuf_size(&view->buf));
	if (!err)
		pb_publish(&view->buf.size, size);
	return err;
}

int pinbuf_map_resize(struct pinbuf *buf, size_t size)
{
	struct view *view;
	size_t lead;
	int err;

	if (!buf || buf->ops != &map_ops)
		return pb_fail(
			EINVAL,
			"only a whole map can be resized; load one range with PINBUF_FILE_MAP");
	view = view_of(buf);
	lead = (uintptr_t)pinbuf_data(buf) % pb_page_size();

	pb_lock(&view->lock);
	err = check_new_size(view, &size);
	if (!err)
		err = pb_mapping_extend(view->mapping, pages_for(lead, size));
	if (!err)
		err = adopt_size(view, size);
	pb_mapping_retract(view->mapping, pages_for(lead, pinbuf_size(buf)));
	pb_unlock(&view->lock);
	if (err)
		errno = -err;
	return err;
}
