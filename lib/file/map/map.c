// SPDX-License-Identifier: MIT
/* The kind of buffer that maps a file. */
#include <inttypes.h>
#include <stdlib.h>

#include <pinbuf/map.h>

#include "alloc/alloc.h"
#include "buffer/buffer.h"
#include "base/lock.h"
#include "file/map/map.h"
#include "file/options.h"
#include "region/pin.h"
#include "region/region.h"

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
	const struct pb_mapping *mapping = view->mapping;

	if (!size)
		return 0;
	return pb_mlock_pages(pb_load(&view->buf.data), size, mapping->source->name,
			      mapping->flags & PINBUF_FILE_MAP_PRIVATE);
}

static void unlock_bytes(struct view *view, size_t size)
{
	if (size)
		pb_munlock_pages(pb_load(&view->buf.data), size);
}

int pb_map_set_locked(struct pinbuf *buf, bool locked)
{
	struct view *view = view_of(buf);
	int err = 0;

	/* The room would count pages that are both pinned and locked twice. */
	if (view->mapping->region && pb_region_guarantee(view->mapping->region) == PINBUF_PINNED)
		locked = false;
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
	view->buf.read_only = !(mapping->flags & PB_MAP_FLAGS);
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

struct pinbuf *pb_map_adopt(struct pb_mapping *mapping, struct pinbuf_file_range span)
{
	char *data = mapping->base + (span.offset - mapping->offset);
	struct map *map = pb_zalloc(sizeof(*map));

	if (!map)
		goto close_mapping;
	map->mapping = *mapping;
	init_view(&map->view, &map_ops, &map->mapping, data, span.size);
	if (pb_buffer_register_in(&map->view.buf, data, span.size,
				  mapping->span ? mapping->span->heap : NULL))
		goto close_mapping;
	pb_file_get(mapping->source);
	return &map->view.buf;

close_mapping:
	pb_mapping_close(mapping);
	free(map);
	(void)pb_fail_metadata();
	return NULL;
}

struct pinbuf *pb_map_new(struct pb_file *source, struct pinbuf_file_range span,
			  const struct pinbuf_load_opts *opts)
{
	struct pb_mapping mapping = pb_mapping_for(source, span, opts);

	return pb_mapping_open(&mapping, opts->alignment, 0) ? NULL : pb_map_adopt(&mapping, span);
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

int pb_map_cut(struct pinbuf *map, uint64_t offset, const struct pb_piece *pieces, size_t count,
	       struct pinbuf **bufs)
{
	int err = map ? 0 : pb_errno();

	for (const struct pb_piece *piece = pieces; !err && piece < pieces + count; piece++) {
		bufs[piece->index] = count == 1 ? pinbuf_ref(map) :
						  pinbuf_slice(map, piece->read.offset - offset,
							       piece->read.size);
		if (!bufs[piece->index])
			err = pb_errno();
	}
	pinbuf_unref(map);
	return err;
}

int pb_map_ranges(const struct pb_manifest *manifest, const struct pinbuf_load_opts *opts,
		  struct pinbuf **bufs)
{
	struct pinbuf_file_range span = { 0 };

	return pb_map_span(manifest, opts->alignment, &span) ?:
		       pb_map_cut(pb_map_new(manifest->inputs->file, span, opts), span.offset,
				  manifest->pieces, manifest->count, bufs);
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
	uintptr_t data;
	int err;

	if (!buf || buf->ops != &map_ops || !view_of(buf)->mapping->source->descriptor)
		return pb_fail(
			EINVAL,
			"only a whole map can be resized; pinbuf_load() it with PINBUF_FILE_MAP, and no pin");
	view = view_of(buf);
	data = (uintptr_t)pinbuf_data(buf);

	pb_lock(&view->lock);
	err = check_new_size(view, &size);
	if (!err)
		err = pb_mapping_extend(view->mapping, pb_map_length(data, size));
	if (!err)
		err = adopt_size(view, size);
	pb_mapping_retract(view->mapping, pb_map_length(data, pinbuf_size(buf)));
	pb_unlock(&view->lock);
	if (err)
		errno = -err;
	return err;
}
