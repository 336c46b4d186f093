// SPDX-License-Identifier: MIT
/* Putting a buffer's bytes at an address of the caller's. */
#include <string.h>
#include <sys/mman.h>

#include <pinbuf/place.h>

#include "file/load/lazy.h"
#include "file/map/mapping.h"
#include "file/read/reader.h"
#include "file/split.h"
#include "region/backing.h"

/* How far @offset is from the next one that will do. */
static size_t misfit(const struct pinbuf *buf, size_t offset, enum pinbuf_placing how)
{
	uint64_t file_offset;

	if (how != PINBUF_PLACE_MAP || !pb_lazy_source(buf, &file_offset))
		return 0;
	return (file_offset - offset) % pb_page_size();
}

bool pinbuf_place_accepts(const struct pinbuf *buf, size_t offset, enum pinbuf_placing how)
{
	return !misfit(buf, offset, how);
}

size_t pinbuf_place_next(const struct pinbuf *buf, size_t offset, enum pinbuf_placing how)
{
	size_t next;

	return pb_add_overflows(offset, misfit(buf, offset, how), &next) ? SIZE_MAX : next;
}

static int check_target(const struct pinbuf *buf, const void *target, size_t target_size,
			size_t offset, enum pinbuf_placing how)
{
	uint64_t file_offset;

	if (!buf || (!target && target_size))
		return pb_fail(EINVAL, "the buffer or the target is NULL; pass both");
	if (how != PINBUF_PLACE_COPY && how != PINBUF_PLACE_MAP)
		return pb_fail(EINVAL, "%d is no way to place; pass one of enum pinbuf_placing",
			       (int)how);
	if (offset > target_size || pinbuf_size(buf) > target_size - offset)
		return pb_fail(
			EINVAL,
			"%zu bytes at offset %zu do not fit a target of %zu; give a larger one",
			pinbuf_size(buf), offset, target_size);
	if (how == PINBUF_PLACE_COPY || !pb_lazy_source(buf, &file_offset))
		return 0;
	if ((uintptr_t)target % pb_page_size())
		return pb_fail(
			EFAULT,
			"the target %p is not page-aligned; align it, or use PINBUF_PLACE_COPY",
			target);
	if (misfit(buf, offset, how))
		return pb_fail(
			EFAULT,
			"the file's pages cannot be mapped to offset %zu; use %zu, as pinbuf_place_next() says",
			offset, pinbuf_place_next(buf, offset, how));
	return 0;
}

static bool in_our_map(const void *ptr)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };

	return !pinbuf_lookup(ptr, &info) && info.kind == PINBUF_KIND_MAP;
}

static int check_replaceable(char *pages, size_t size)
{
	/* This changes nothing, but fails for a hole and for pages that the program has locked. */
	int code = msync(pages, size, MS_INVALIDATE) ? errno : 0;

	if (code == ENOMEM)
		return pb_fail(EFAULT, "the target has no memory near %p; map all of it first",
			       (void *)pages);
	if (code || pb_is_backed(pages, size) || in_our_map(pages) || in_our_map(pages + size - 1))
		return pb_fail(
			EBUSY,
			"the target's pages are pinned, locked or a map, and cannot be replaced; use PINBUF_PLACE_COPY");
	return 0;
}

static int map_over(struct pb_file *source, uint64_t offset, char *to, size_t size)
{
	struct pb_split whole = pb_split(offset, size, pb_page_size());
	size_t middle = whole.end - whole.start;
	int err = middle ? check_replaceable(to + whole.start, middle) : 0;

	/* Mapping would succeed, and the first touch would raise SIGBUS. */
	if (!err)
		err = pb_file_check_shrinkage(source, offset + size);
	if (!err)
		err = pb_read_range(source, offset, whole.start, to);
	if (!err)
		err = pb_read_range(source, offset + whole.end, size - whole.end, to + whole.end);
	if (!err && middle &&
	    !pb_map_pages(source, to + whole.start, offset + whole.start, middle,
			  PINBUF_FILE_MAP_PRIVATE))
		err = pb_errno();
	return err;
}

int pinbuf_place(struct pinbuf *buf, void *target, size_t target_size, size_t offset,
		 enum pinbuf_placing how)
{
	int err = check_target(buf, target, target_size, offset, how);
	size_t size = pinbuf_size(buf);
	struct pb_file *source;
	uint64_t file_offset;
	const void *data;
	char *to;

	if (err || !size)
		return err;
	to = (char *)target + offset;
	source = pb_lazy_unread_source(buf, &file_offset);
	if (source && how == PINBUF_PLACE_MAP)
		return map_over(source, file_offset, to, size);
	if (source)
		return pb_read_range(source, file_offset, size, to);
	data = pinbuf_data(buf);
	if (!data)
		return pb_errno();
	memmove(to, data, size);
	return 0;
}
