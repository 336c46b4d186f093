// SPDX-License-Identifier: MIT
/* Questions and advice about the pages of a file behind a buffer, be it a map or lazy. */
#include <fcntl.h>
#include <sys/mman.h>

#include <pinbuf/map.h>

#include "base/sized.h"
#include "buffer/buffer.h"
#include "file/load/lazy.h"
#include "file/map/map.h"
#include "file/options.h"
#include "file/split.h"
#include "region/backing.h"

/* The kernel reads no more for one piece of advice than its read-ahead, which is this by default. */
#define PREFETCH_STEP (128 * PB_KIB)

static const struct pb_mapping *mapping_behind(const struct pinbuf *buf)
{
	return pb_mapping_of(pb_lazy_contents(buf));
}

static int fail_not_mapped(void)
{
	return pb_fail(EINVAL, "the buffer does not map a file; load it with PINBUF_FILE_MAP");
}

static const struct pb_file *source_behind(const struct pinbuf *buf, uint64_t *offset)
{
	const struct pb_mapping *mapping = pb_mapping_of(buf);

	if (!mapping)
		return pb_lazy_source(buf, offset);
	*offset = pb_mapping_offset_of(mapping, pb_load(&buf->data));
	return mapping->source;
}

int pinbuf_file_offset(const struct pinbuf *buf, uint64_t *offset)
{
	if (!offset)
		return pb_fail(EINVAL, "the result is NULL; pass the address of a uint64_t");
	if (!source_behind(buf, offset))
		return pb_fail(EINVAL, "the buffer has no file; pass a map or a lazy buffer");
	return 0;
}

bool pinbuf_is_mapped(const struct pinbuf *buf)
{
	return mapping_behind(buf);
}

static struct pinbuf_map_info describe(const struct pb_mapping *mapping, const struct pinbuf *buf)
{
	char *data = pb_load(&buf->data);
	size_t page = pb_page_size(), lead = (uintptr_t)data % page, size = pinbuf_size(buf);

	return (struct pinbuf_map_info){
		.base = data - lead,
		.size = size ? pb_align_up(lead + size, page) : 0,
		.file_offset = pb_mapping_offset_of(mapping, data - lead),
		.flags = mapping->flags & PB_MAP_FLAGS,
	};
}

int pinbuf_get_map_info(const struct pinbuf *buf, struct pinbuf_map_info *info)
{
	const struct pb_mapping *mapping = mapping_behind(buf);
	struct pinbuf_map_info ours;

	if (!mapping)
		return fail_not_mapped();
	ours = describe(mapping, buf);
	return pb_sized_out(info, &ours, "pinbuf_map_info");
}

int pinbuf_map_lock(struct pinbuf *buf)
{
	int err = pb_lazy_maps(buf) ? pinbuf_fetch(buf) : 0;

	if (err)
		return err;
	if (!mapping_behind(buf))
		return fail_not_mapped();
	return pb_map_set_locked(pb_lazy_contents(buf), true);
}

int pinbuf_map_unlock(struct pinbuf *buf)
{
	if (!mapping_behind(buf))
		return fail_not_mapped();
	return pb_map_set_locked(pb_lazy_contents(buf), false);
}

int pinbuf_map_sync(struct pinbuf *buf)
{
	const struct pb_mapping *mapping = mapping_behind(buf);
	struct pinbuf_map_info pages;

	if (!mapping)
		return fail_not_mapped();
	pages = describe(mapping, buf);
	if (msync(pages.base, pages.size, MS_SYNC))
		return pb_fail_file(errno, "write", mapping->source->name);
	return 0;
}

static int resolve_range(const struct pinbuf *buf, size_t offset, size_t *size)
{
	size_t total = pinbuf_size(buf);

	if (!buf)
		return pb_fail(EINVAL, "the buffer is NULL; pass one from pinbuf_load()");
	if (*size == PINBUF_TO_END && offset <= total)
		*size = total - offset;
	if (offset > total || *size > total - offset)
		return pb_fail(
			EINVAL,
			"%zu bytes at offset %zu pass the end of a buffer of %zu; give a range within it",
			*size, offset, total);
	return 0;
}

int pinbuf_prefetch(struct pinbuf *buf, size_t offset, size_t size)
{
	const struct pb_mapping *mapping = mapping_behind(buf);
	int err = resolve_range(buf, offset, &size);
	const struct pb_file *source;
	uint64_t at, end;

	if (err)
		return err;
	source = mapping ? source_behind(buf, &at) : pb_lazy_unread_source(buf, &at);
	/* A direct read would not look in the cache. */
	if (!source || !size || (!mapping && atomic_load(&source->descriptor->direct)))
		return 0;
	end = at + offset + size;
	at = pb_align_down(at + offset, pb_page_size());
	for (size_t step; at < end; at += step) {
		step = pb_min(end - at, PREFETCH_STEP - at % PREFETCH_STEP);
		if (mapping)
			madvise(mapping->base + (at - mapping->offset), step, MADV_WILLNEED);
		else
			posix_fadvise(source->descriptor->fd, (off_t)at, (off_t)step,
				      POSIX_FADV_WILLNEED);
	}
	return 0;
}

/* The kernel stops at the first locked page, so this goes around them. A refusal is no error. */
static void advise_pageable(char *start, size_t size, int advice)
{
	for (size_t step; size; start += step, size -= step) {
		step = pb_huge_size() - (uintptr_t)start % pb_huge_size();
		step = pb_bytes_to_edge(start, pb_min(size, step));
		if (pb_guarantee_of(start, step) == PINBUF_PAGEABLE)
			madvise(start, step, advice);
	}
}

int pinbuf_evict(struct pinbuf *buf, size_t offset, size_t size)
{
	const struct pb_mapping *mapping = mapping_behind(buf);
	const struct pb_descriptor *descriptor = mapping ? mapping->source->descriptor : NULL;
	/* Unmapping would throw away the changes in a private map. */
	bool unmap = descriptor && !(mapping->flags & PINBUF_FILE_MAP_PRIVATE);
	int err = resolve_range(buf, offset, &size);
	struct pb_split whole;
	char *start;

	if (err || !size || !pinbuf_is_loaded(buf))
		return err;
	start = (char *)pinbuf_data(buf) + offset;
	whole = pb_split((uintptr_t)start, size, pb_page_size());
	start += whole.start;
	size = whole.end - whole.start;
	advise_pageable(start, size, unmap ? MADV_DONTNEED : MADV_PAGEOUT);
	if (descriptor && size)
		posix_fadvise(descriptor->fd, (off_t)pb_mapping_offset_of(mapping, start),
			      (off_t)size, POSIX_FADV_DONTNEED);
	return 0;
}
