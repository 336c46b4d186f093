// SPDX-License-Identifier: MIT
/* Extents and dma-bufs of buffers. */
#include <pinbuf/dma.h>

#include "base/error.h"
#include "buffer/buffer.h"

int pinbuf_extents_of(struct pinbuf *buf, struct pinbuf_extent *extents, size_t capacity,
		      size_t *count)
{
	const void *data = pinbuf_data(buf);

	if (data)
		return pinbuf_extents(data, pinbuf_size(buf), extents, capacity, count);
	if (count)
		*count = 0;
	return pb_errno();
}

int pinbuf_dmabuf_export(struct pinbuf *buf)
{
	size_t size = pinbuf_size(buf);
	struct pinbuf *whole;
	char *data;

	if (!size)
		return pb_fail(EINVAL,
			       "the buffer to export is NULL or empty; pass at least a byte");
	whole = pb_buffer_root(buf);
	if (pinbuf_kind_of(whole) != PINBUF_KIND_REGION)
		return pb_fail(
			EOPNOTSUPP,
			"a dma-buf would outlive this %s buffer and reach what replaces it; make the buffer with pinbuf_new_region()",
			pinbuf_kind_name(pinbuf_kind_of(whole)));
	if (buf->read_only)
		return pb_fail(
			EACCES,
			"a device could write to this read-only buffer; export a copy, or have it sent writable");

	/* The rest of a region's last page belongs to no one else. */
	data = pinbuf_data(buf);
	if (data + size == (char *)pinbuf_data(whole) + pinbuf_size(whole))
		size = pb_align_up(size, pb_page_size());
	return pinbuf_dmabuf_export_range(data, size);
}
